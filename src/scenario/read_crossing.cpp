#include "scenario/read_crossing.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

/// The job's GPUs in each of its sites, in the order of their ranks.
std::vector<std::vector<fabric::NodeId>> gpus_by_site(const JobContext& context) {
  std::map<int, std::vector<fabric::NodeId>> sites;
  for (workload::Rank rank = 0; rank < context.ranks; ++rank) {
    const fabric::NodeId gpu = context.placement.gpu_of(rank);
    sites[context.simulation.topology->site_of(gpu)].push_back(gpu);
  }
  std::vector<std::vector<fabric::NodeId>> lists;
  lists.reserve(sites.size());
  for (auto& [site, gpus] : sites) lists.push_back(std::move(gpus));
  return lists;
}

/// Places the ranks in `rounds` rounds, each of which takes an equal block of GPUs from every site.
sim::Placement interleave_sites(const std::vector<std::vector<fabric::NodeId>>& sites, int rounds) {
  std::vector<sim::Placement::Range> ranges;
  const std::size_t run = sites.front().size() / rounds;
  for (int round = 0; round < rounds; ++round) {
    for (const std::vector<fabric::NodeId>& site : sites) {
      for (const fabric::NodeId gpu : std::span(site).subspan(round * run, run)) {
        if (ranges.empty() || ranges.back().first + ranges.back().count != gpu) {
          ranges.push_back({gpu, 0});
        }
        ++ranges.back().count;
      }
    }
  }
  return sim::Placement(ranges);
}

}  // namespace

void read_crossing(Section& job, const JobContext& context, const training::ParallelGrid& grid) {
  const auto sites = gpus_by_site(context);
  const auto count = static_cast<int>(sites.size());
  const bool is_even = std::ranges::all_of(
      sites, [&](const auto& site) { return site.size() == sites.front().size(); });
  const bool is_chosen = !job.is_auto("across_sites");
  if (is_chosen && count == 1) job.warn("across_sites", "is not applied: the job is in one site");
  const bool data_crosses =
      is_chosen ? kCrossings[job.choice("across_sites")] == "data" : grid.dp % count == 0;
  if (!is_even || (data_crosses ? grid.dp : grid.pp) % count != 0) {
    const std::string problem =
        is_even ? fmt::format("cannot split dp = {} or pp = {} evenly over {} sites as asked",
                              grid.dp, grid.pp, count)
                : "needs as many of the job's GPUs in each site";
    if (is_chosen) job.refuse("across_sites", problem + "; change that, or remove the key");
    return job.warn("across_sites", problem + ", so ranks fill the GPUs in order");
  }
  context.placement = interleave_sites(sites, data_crosses ? grid.pp : 1);
  if (data_crosses && grid.stage_size() / count % (grid.ep * grid.expert_tp) != 0) {
    job.warn("ep", "makes experts' all-to-alls cross between sites");
  }
}

}  // namespace sennit::scenario
