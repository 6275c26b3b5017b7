#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "report/amounts.h"
#include "report/studies.h"

namespace sennit::report {
namespace {

using study::Comparison;
using study::Design;

/// The table has the rest.
constexpr std::size_t kMaxNamed = 3;

std::string listed(std::vector<std::string> names) {
  if (names.size() > kMaxNamed) {
    names[kMaxNamed - 1] = fmt::format("{} others", names.size() - kMaxNamed + 1);
    names.resize(kMaxNamed);
  }
  if (names.size() == 1) return names.front();
  return fmt::format("{} and {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

std::string reversal_line(const Comparison& comparison, const study::Verdict& verdict) {
  const auto& reversals = verdict.reversals;
  if (reversals.empty()) return "No single price would reverse that.";
  const auto& [key, factor, rival] = reversals.front();
  return fmt::format("{} would draw level if {} were {:.3g} times as much.",
                     comparison.designs[rival].name, key, factor);
}

/// Designs within 0.01% of the cheapest count as tied with it.
std::string ranking_lines(const Comparison& comparison, const study::Verdict& verdict) {
  const double least = *verdict.usd[verdict.cheapest];
  std::vector<std::string> level;
  std::optional<std::size_t> next;
  for (std::size_t index = 0; index < verdict.usd.size(); ++index) {
    const std::optional<double>& usd = verdict.usd[index];
    if (!usd) continue;
    if (least >= *usd * 0.9999) {
      level.push_back(comparison.designs[index].name);
    } else if (!next || *usd < *verdict.usd[*next]) {
      next = index;
    }
  }
  const std::string names = listed(level);
  if (!next) return names + " do the work for the same cost.";
  const std::string lead =
      fmt::format("the work for the least, {} less than {}.",
                  format_share(1 - least / *verdict.usd[*next]), comparison.designs[*next].name);
  // Any change of price would break a tie, so no reversal is given for one.
  if (level.size() > 1) return fmt::format("{} do {}", names, lead);
  return fmt::format("{} does {}\n{}", names, lead, reversal_line(comparison, verdict));
}

/// What an acceptable design does that some others of the contest do not.
std::string terms_of(const Comparison& comparison, const study::Contest& contest) {
  const auto rules_out_any = [&](std::string_view reason) {
    return std::ranges::any_of(contest.designs, [&](int index) {
      return std::ranges::count(comparison.designs[index].ruled_out, reason) > 0;
    });
  };
  return fmt::format("{}finishes{}", rules_out_any(study::kDoesNotFit) ? "fits in memory and " : "",
                     rules_out_any(study::kMissedSla) ? " with no SLA missed" : "");
}

std::string contest_lines(const Comparison& comparison, const study::Contest& contest) {
  if (contest.verdict) return ranking_lines(comparison, *contest.verdict);
  std::vector<std::string> acceptable;
  for (const int index : contest.designs) {
    const Design& design = comparison.designs[index];
    if (design.is_acceptable()) acceptable.push_back(design.name);
  }
  if (acceptable.size() > 1) return "They are not ranked, since their work differs.";
  return fmt::format("{} {}.", acceptable.empty() ? "None" : "Only " + acceptable.front(),
                     terms_of(comparison, contest));
}

/// What faults cost the designs that they cost most.
std::vector<std::string> fault_lines(const Comparison& comparison) {
  std::vector<std::pair<double, std::string>> costs;
  for (const Design& design : comparison.designs) {
    if (!design.without_fault) continue;
    const Design& healthy = comparison.designs[*design.without_fault];
    if (const std::optional<double> cost = slowdown_of(comparison, design)) {
      costs.emplace_back(*cost, *cost < 1e-4
                                    ? fmt::format("Despite its fault, {} takes no longer than {}.",
                                                  design.name, healthy.name)
                                    : fmt::format("With its fault, {} takes {} longer than {}.",
                                                  design.name, format_share(*cost), healthy.name));
    } else if (healthy.is_complete() && !design.is_complete()) {
      costs.emplace_back(HUGE_VAL, fmt::format("With its fault, {} does not finish.", design.name));
    }
  }
  std::ranges::sort(costs, std::greater<>());
  std::vector<std::string> lines(std::min(costs.size(), kMaxNamed));
  for (std::size_t index = 0; index < lines.size(); ++index) lines[index] = costs[index].second;
  return lines;
}

}  // namespace

std::string in_words(std::span<const std::string> ruled_out) {
  const auto words = [](std::string_view reason) -> std::string_view {
    if (reason == study::kDoesNotFit) return "does not fit";
    if (reason == study::kMissedSla) return "misses an SLA";
    if (reason == study::kOwnFault) return "has a fault";
    return reason == study::Point::kBadInput ? "refused" : reason;
  };
  std::vector<std::string_view> parts(ruled_out.size());
  std::ranges::transform(ruled_out, parts.begin(), words);
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string conclusion(const Comparison& comparison) {
  std::vector<std::string> lines;
  const auto add = [&](const study::Contest& contest, std::string_view likeness) {
    if (contest.designs.size() < 2 || lines.size() > kMaxNamed) return;
    const std::string own = contest_lines(comparison, contest);
    if (likeness.empty()) return lines.push_back(own);
    std::vector<std::string> names;
    names.reserve(contest.designs.size());
    for (const int index : contest.designs) names.push_back(comparison.designs[index].name);
    lines.push_back(
        fmt::format("{} {}. {}", listed(names), likeness, own.substr(0, own.find('\n'))));
  };
  const bool is_clear = comparison.under_faults.empty() || comparison.contest.verdict;
  add(comparison.contest, is_clear ? "" : "have no fault of their own");
  for (const study::Contest& contest : comparison.under_faults)
    add(contest, "have the same faults");
  std::ranges::copy(fault_lines(comparison), std::back_inserter(lines));
  if (lines.empty()) lines.emplace_back("They are not ranked, since their faults differ.");

  std::vector<std::string> unranked;
  for (const Design& design : comparison.designs) {
    if (design.is_acceptable()) continue;
    unranked.push_back(fmt::format("{} ({})", design.name, in_words(design.ruled_out)));
  }
  if (!unranked.empty()) lines.push_back(fmt::format("Ruled out: {}.", listed(unranked)));
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace sennit::report
