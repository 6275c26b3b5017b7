#include "core/error.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "core/strings.h"

namespace sennit {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string to_string(const Location& where) {
  if (where.line == 0) return where.source;
  if (where.column == 0) return fmt::format("{}:{}", where.source, where.line);
  return fmt::format("{}:{}:{}", where.source, where.line, where.column);
}

InputError::InputError(const Location& where, std::string_view message)
    : std::runtime_error(fmt::format("{}: {}", to_string(where), message)) {}

std::optional<std::string_view> nearest_choice(std::string_view unknown,
                                               std::span<const std::string_view> choices) {
  const std::string typed = lower_case(unknown);
  const auto distance = [&](std::string_view choice) {
    return edit_distance(typed, lower_case(choice));
  };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest == choices.end() || distance(*nearest) > (typed.size() + 2) / 3) return std::nullopt;
  return *nearest;
}

std::string suggest(std::string_view unknown, std::span<const std::string_view> choices) {
  if (const std::optional<std::string_view> nearest = nearest_choice(unknown, choices)) {
    return fmt::format("did you mean \"{}\"?", *nearest);
  }
  return fmt::format("choose from: {}", fmt::join(choices, ", "));
}

}  // namespace sennit
