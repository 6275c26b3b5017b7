#include "report/amounts.h"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::report {
namespace {

std::string in_thousands(double amount, const std::array<std::string_view, 4>& suffixes) {
  std::size_t power = 0;
  for (; amount >= 999.95 && power + 1 < suffixes.size(); ++power) amount /= 1000;
  return fmt::format("{:.4g}{}", amount, suffixes[power]);
}

}  // namespace

std::string format_usd(double usd) {
  if (usd >= 999.95 && usd < 99'999.5) return '$' + format_count(std::llround(usd));
  return '$' + in_thousands(usd, {"", " k", " M", " bn"});
}

std::string format_watts(double watts) { return in_thousands(watts, {" W", " kW", " MW", " GW"}); }

std::string format_seconds(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds >= 2 * kDay) return fmt::format("{:.4g} days", seconds / kDay);
  if (seconds >= 2 * kHour) return fmt::format("{:.3g} h", seconds / kHour);
  if (seconds >= 2 * kMinute) return fmt::format("{:.3g} min", seconds / kMinute);
  return format_duration(from_seconds(seconds));
}

std::string format_share(double share) {
  const double percent = share * 100;
  if (percent != 0 && std::abs(percent) < 0.005) return percent > 0 ? "<0.01%" : "0%";
  if (std::abs(percent) >= 100) return fmt::format("{:.0f}%", percent);
  return fmt::format("{:.3g}%", std::round(percent * 100) / 100);
}

std::string marked(sim::Basis basis, const std::string& figure) {
  if (basis == sim::Basis::kNotModelled) return "n/a";
  return basis == sim::Basis::kEstimated && figure != "-" ? '~' + figure : figure;
}

std::string shortened(std::string_view text, std::size_t width) {
  if (text.size() <= width) return std::string(text);
  std::size_t end = width - 3;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not within a UTF-8 sequence.
  return std::string(text.substr(0, end)) + "...";
}

}  // namespace sennit::report
