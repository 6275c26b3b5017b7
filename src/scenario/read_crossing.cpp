#include "scenario/read_crossing.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/readers.h"
#include "sim/analysis/bare_step.h"
#include "sim/trial.h"

namespace sennit::scenario {
namespace {

/// Pipelines cross only if a step then takes this share of the time or less.
constexpr double kPipelineMargin = 0.95;

/// Places the ranks in `rounds` rounds, each of which takes the same share of every site's GPUs.
sim::Placement interleave_sites(const GpusBySite& sites, int rounds) {
  std::vector<sim::Placement::Range> ranges;
  for (int round = 0; round < rounds; ++round) {
    for (const std::vector<fabric::NodeId>& site : sites) {
      const std::size_t run = site.size() / rounds;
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

bool each_holds_whole(const GpusBySite& sites, int ranks) {
  return std::ranges::all_of(sites, [&](const auto& site) { return site.size() % ranks == 0; });
}

/// Tries one step each way, or only the first if no fabric could make that much faster.
bool pipeline_is_faster(const JobContext& context, const GpusBySite& sites,
                        training::TrainingSetup setup, const TrainingJobMaker& make) {
  setup.steps = 1;
  std::shared_ptr<const training::TrainingJob> workload;
  const auto trial_in = [&](int rounds) {
    context.placement = interleave_sites(sites, rounds);
    workload = make(setup);
    return sim::trial_of(context.simulation, {.placement = context.placement,
                                              .workload = workload,
                                              .traffic_class = context.traffic_class});
  };
  const sim::Simulation data = trial_in(setup.grid.pp);
  const Duration to_beat =
      scale(std::min(time_of_trial(data), sim::kEndOfTime.time_since_epoch()), kPipelineMargin);
  if (bare_critical_path(data, 0, *workload).back().end >= to_beat) return false;
  sim::Simulation pipeline = trial_in(1);
  pipeline.time_limit = to_beat;
  return time_of_trial(pipeline) < to_beat;
}

bool prefers_pipeline(const JobContext& context, const GpusBySite& sites,
                      const training::TrainingSetup& setup, const TrainingJobMaker& make) {
  if (setup.diloco) return false;
  return setup.schedule->adapts(setup.shape(), true) ||
         pipeline_is_faster(context, sites, setup, make);
}

bool experts_cross(const JobContext& context, const training::ParallelGrid& grid) {
  const auto site_of = [&](workload::Rank rank) {
    return context.simulation.topology->site_of(context.placement.gpu_of(rank));
  };
  const int block = grid.ep * grid.expert_tp;
  for (workload::Rank rank = 0; grid.ep > 1 && rank < context.ranks; rank += block) {
    if (site_of(rank) != site_of(rank + block - 1)) return true;
  }
  return false;
}

}  // namespace

GpusBySite gpus_by_site(const JobContext& context) {
  std::map<int, std::vector<fabric::NodeId>> sites;
  for (workload::Rank rank = 0; rank < context.ranks; ++rank) {
    const fabric::NodeId gpu = context.placement.gpu_of(rank);
    sites[context.simulation.topology->site_of(gpu)].push_back(gpu);
  }
  GpusBySite lists;
  lists.reserve(sites.size());
  for (auto& [site, gpus] : sites) lists.push_back(std::move(gpus));
  return lists;
}

void read_crossing(Section& job, const JobContext& context, training::TrainingSetup& setup,
                   const TrainingJobMaker& make) {
  const training::ParallelGrid& grid = setup.grid;
  const GpusBySite sites = gpus_by_site(context);
  const bool is_chosen = !job.is_auto("across_sites");
  bool data_crosses = is_chosen && kCrossings[job.choice("across_sites")] == "data";
  if (sites.size() == 1) {
    if (is_chosen) job.warn("across_sites", "is not applied: the job is in one site");
    return;
  }
  const int replica = grid.ranks() / grid.dp;
  const bool data_fits = each_holds_whole(sites, replica);
  const bool pipeline_fits = each_holds_whole(sites, grid.stage_size());
  if (setup.diloco && is_chosen && !data_crosses) {
    job.refuse("across_sites",
               R"(does not suit diloco, which gives each site whole pipelines; write "data")");
  }
  if (!is_chosen) {
    data_crosses = data_fits && !(pipeline_fits && prefers_pipeline(context, sites, setup, make));
  }
  if (!(data_crosses ? data_fits : pipeline_fits)) {
    const std::string problem = fmt::format(
        "cannot split dp = {} or pp = {} over {} sites as asked: each site needs whole replicas of "
        "{} for \"data\", or whole stages of {} for \"pipeline\"",
        grid.dp, grid.pp, sites.size(), format_count(replica, "GPU"),
        format_count(grid.stage_size(), "GPU"));
    if (is_chosen) job.refuse("across_sites", problem + "; change that, or remove the key");
    return job.warn("across_sites", problem + ", so ranks fill the GPUs in order");
  }
  context.placement = interleave_sites(sites, data_crosses ? grid.pp : 1);
  setup.across_sites = data_crosses ? "data" : "pipeline";
  if (experts_cross(context, grid))
    job.warn("ep", "makes experts' all-to-alls cross between sites");
}

}  // namespace sennit::scenario
