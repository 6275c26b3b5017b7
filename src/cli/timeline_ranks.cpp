#include "cli/timeline_ranks.h"

#include <algorithm>

#include <fmt/core.h>

#include "cli/parse_flag.h"
#include "core/strings.h"

namespace sennit::cli {
namespace {

constexpr int kDefaultTimelineRanks = 8;

std::vector<bool> parse_rank_list(std::string_view list, int ranks) {
  std::vector<bool> chosen(ranks);
  for (const std::string_view range : split(list, ',')) {
    const auto ends = to_interval(trim(range));
    if (!ends || ends->first < 0) throw InputError("is not a list of ranks; write it like 0-7,64");
    const auto [first, last] = *ends;
    if (last >= ranks) throw InputError(fmt::format("goes beyond the last rank, {}", ranks - 1));
    std::fill(chosen.begin() + first, chosen.begin() + last + 1, true);
  }
  return chosen;
}

/// Picks the first rank that has work in each eighth of the job.
std::vector<workload::Rank> spread_ranks(const sim::Job& job) {
  std::vector<workload::Rank> ranks;
  const int size = job.placement.size();
  for (int part = 0; part < kDefaultTimelineRanks; ++part) {
    for (int rank = size * part / kDefaultTimelineRanks;
         rank < size * (part + 1) / kDefaultTimelineRanks; ++rank) {
      if (!job.workload->program(rank)) continue;
      ranks.push_back(rank);
      break;
    }
  }
  return ranks;
}

}  // namespace

RankChoice choose_ranks(const sim::Simulation& simulation, const std::optional<std::string>& list) {
  if (list) {
    int ranks = 0;
    for (const sim::Job& job : simulation.jobs) ranks = std::max(ranks, job.placement.size());
    const auto parse = [&](std::string_view text) { return parse_rank_list(text, ranks); };
    return [chosen = parse_flag("--timeline-ranks", *list, parse)](
               int /*job*/, workload::Rank rank) -> bool { return chosen[rank]; };
  }
  std::vector<std::vector<workload::Rank>> chosen;
  chosen.reserve(simulation.jobs.size());
  for (const sim::Job& job : simulation.jobs) chosen.push_back(spread_ranks(job));
  return [chosen](int job, workload::Rank rank) {
    return std::ranges::binary_search(chosen[job], rank);
  };
}

}  // namespace sennit::cli
