#include "study/verdict.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::study {
namespace {

/// The keys of a job that define its work. Designs can be ranked by cost only if these agree.
constexpr auto kWorkKeys = std::to_array<std::string_view>(
    {"kind", "size", "op", "senders", "flows", "file", "per_second", "duration", "skew", "model",
     "sequence", "expert_skew", "batch", "prompt", "output"});

/// These say how many tokens a run holds.
constexpr auto kAmountKeys = std::to_array<std::string_view>({"global_batch", "steps"});

constexpr double kTokensPriced = 1e9;

bool any_job_differs_in(std::span<const std::string_view> keys, const Comparison& comparison,
                        std::span<const int> among) {
  return std::ranges::any_of(comparison.differences, [&](const Difference& difference) {
    const std::vector<std::string_view> path = split(difference.key, '.');
    return path.size() > 2 && path[0] == "job" && std::ranges::count(keys, path[2]) > 0 &&
           std::ranges::any_of(among, [&](int design) {
             return difference.values[design] != difference.values[among.front()];
           });
  });
}

bool only_trains(const Design& design) {
  return design.result.jobs.size() == 1 && design.result.jobs.front().training;
}

bool have_as_many_workers(const std::vector<Design>& designs, std::span<const int> among) {
  const auto workers = [&](int index) {
    const Design& design = designs[index];
    std::vector<int> counts;
    for (std::size_t job = 0; job < design.result.jobs.size(); ++job) {
      const auto& inference = design.result.jobs[job].inference;
      counts.push_back(inference ? inference->model.grid.dp
                                 : design.scenario.simulation.jobs[job].placement.size());
    }
    return counts;
  };
  return std::ranges::count(among, workers(among.front()), workers) == std::ssize(among);
}

/// `parts` is how much of each design's cost is in proportion to one price.
std::optional<Verdict::Reversal> nearest_reversal(const Verdict& verdict, const std::string& key,
                                                  const std::vector<double>& parts) {
  std::optional<Verdict::Reversal> nearest;
  for (int rival = 0; rival < std::ssize(parts); ++rival) {
    if (!verdict.usd[rival]) continue;
    const double lead = *verdict.usd[rival] - *verdict.usd[verdict.cheapest];
    const double factor = 1 + lead / (parts[verdict.cheapest] - parts[rival]);
    if (lead <= 0 || !std::isfinite(factor) || factor <= 0) continue;
    if (!nearest || std::abs(std::log(factor)) < std::abs(std::log(nearest->factor))) {
      nearest = {key, factor, rival};
    }
  }
  return nearest;
}

std::optional<Verdict> verdict_among(std::vector<int> among, const Comparison& comparison) {
  const std::vector<Design>& designs = comparison.designs;
  std::erase_if(among, [&](int index) { return !designs[index].is_acceptable(); });
  if (among.size() < 2 || any_job_differs_in(kWorkKeys, comparison, among)) return std::nullopt;
  const bool by_token =
      std::ranges::all_of(among, [&](int index) { return only_trains(designs[index]); });
  if (!by_token && (any_job_differs_in(kAmountKeys, comparison, among) ||
                    !have_as_many_workers(designs, among))) {
    return std::nullopt;
  }
  Verdict verdict{.work = by_token ? "billion tokens" : "run",
                  .usd = std::vector<std::optional<double>>(designs.size()),
                  .ranking = std::move(among)};
  std::vector<double> seconds(designs.size());
  std::vector<int>& ranked = verdict.ranking;
  for (const int index : ranked) {
    const Design& design = designs[index];
    seconds[index] = by_token ? kTokensPriced / design.result.jobs[0].training->tokens_per_second
                              : to_seconds(design.result.time);
    verdict.usd[index] = seconds[index] * design.bill.usd_per_second();
  }
  std::ranges::stable_sort(ranked, {}, [&](int index) { return *verdict.usd[index]; });
  verdict.cheapest = ranked.front();

  const auto try_price = [&](const std::string& key, const auto& per_second) {
    std::vector<double> parts = seconds;
    for (const int index : ranked) parts[index] *= per_second(designs[index].bill);
    if (auto found = nearest_reversal(verdict, key, parts)) {
      verdict.reversals.push_back(std::move(*found));
    }
  };
  for (std::size_t item = 0; item < scenario::Prices::kItemNames.size(); ++item) {
    try_price(fmt::format("prices.{}.usd", scenario::Prices::kItemNames[item]),
              [item](const Bill& bill) { return bill.write_off_per_second(item); });
  }
  try_price("prices.usd_per_kwh", [](const Bill& bill) { return bill.electricity_per_second(); });
  std::ranges::sort(verdict.reversals, {}, [](const Verdict::Reversal& reversal) {
    return std::pair(std::abs(std::log(reversal.factor)), reversal.key);
  });
  return verdict;
}

std::optional<int> find_without_fault(int design, const Comparison& comparison) {
  for (const int other : comparison.contest.designs) {
    const auto is_alike = [&](const Difference& difference) {
      return difference.key.starts_with("fault.") ||
             difference.values[design] == difference.values[other];
    };
    if (std::ranges::all_of(comparison.differences, is_alike)) return other;
  }
  return std::nullopt;
}

}  // namespace

void judge(Comparison& comparison) {
  std::vector<Design>& designs = comparison.designs;
  std::vector<Contest>& under_faults = comparison.under_faults;
  for (int index = 0; index < std::ssize(designs); ++index) {
    if (!designs[index].has_own_fault) {
      comparison.contest.designs.push_back(index);
      continue;
    }
    const auto same = std::ranges::find_if(under_faults, [&](const Contest& contest) {
      return designs[contest.designs.front()].faults == designs[index].faults;
    });
    (same == under_faults.end() ? under_faults.emplace_back() : *same).designs.push_back(index);
  }
  if (!under_faults.empty()) {
    // A refused design's faults are unknown.
    std::erase_if(comparison.contest.designs,
                  [&](int index) { return designs[index].is_refused(); });
  }
  comparison.contest.verdict = verdict_among(comparison.contest.designs, comparison);
  for (Contest& contest : under_faults) {
    contest.verdict = verdict_among(contest.designs, comparison);
    for (const int index : contest.designs) {
      designs[index].without_fault = find_without_fault(index, comparison);
    }
  }
}

}  // namespace sennit::study
