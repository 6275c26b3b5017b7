#include "sim/analysis/cluster.h"

#include "fabric/sites.h"
#include "sim/analysis/trial.h"
#include "sim/exec/unloaded.h"
#include "workload/call_program.h"

namespace sennit::sim {
namespace {

/// A trial lays out the whole fabric, however small the job. So the job must fill this share of it,
/// unless the fabric's GPUs times the jobs so far are few.
constexpr int kMaxGpusForEachRank = 64;
constexpr std::int64_t kFewGpusLaidOut = 1 << 17;

/// Beyond this, scheduling circuits for every candidate takes far longer than the job's own run.
constexpr int kMaxRanksTriedOnCircuits = 64;

constexpr double kFullBisection = 0.999;  // Rates are rounded.

/// Each run of `size` ranks makes one call.
class SideBySide final : public workload::Workload {
 public:
  SideBySide(const workload::LoweredCollective& lowered, int size)
      : lowered_(lowered), size_(size) {}

  [[nodiscard]] std::unique_ptr<workload::Program> program(workload::Rank rank) const override {
    const workload::Group group{rank - rank % size_, 1, size_};
    return std::make_unique<workload::CallProgram>(workload::Call{&lowered_, group}, rank);
  }

 private:
  const workload::LoweredCollective& lowered_;
  int size_;
};

Placement placement_of(std::span<const workload::Group> groups, const Placement& of_job) {
  std::vector<Placement::Range> ranges;
  for (const workload::Group& group : groups) {
    for (int member = 0; member < group.size; ++member) {
      ranges.push_back({of_job.gpu_of(group.rank_of(member)), 1});
    }
  }
  return Placement(ranges);
}

}  // namespace

workload::Cluster cluster_of(const Simulation& simulation, const Placement& placement,
                             const Registry& registry) {
  const fabric::Topology& topology = *simulation.topology;
  const transport::PacketSizes sizes = simulation.sizes();
  const auto cost = [&](const fabric::Route& route, Bandwidth rate) {
    // Divided first, since petabits between sites times a payload would overflow.
    return workload::MessageCost{route.transit_time(sizes.full_packet()),
                                 rate / sizes.full_packet() * sizes.payload};
  };
  const auto* sites = dynamic_cast<const fabric::Sites*>(&topology);
  const fabric::Topology& site = sites != nullptr ? sites->site() : topology;
  return {.tuner = collective::Tuner(registry),
          .node = simulation.node,
          .place_of =
              [placement, fabric = simulation.topology,
               per_node = simulation.scale_up.gpus](workload::Rank rank) {
                const fabric::NodeId gpu = placement.gpu_of(rank);
                return workload::Cluster::Place{static_cast<int>(gpu) / per_node,
                                                fabric->site_of(gpu),
                                                static_cast<int>(gpu) % per_node};
              },
          .fabric = cost(site.longest_route(), topology.nic_rate(0)),
          .long_haul = cost(topology.longest_route(), topology.rate_between_sites()),
          .switching = simulation.circuits ? simulation.circuits->reconfiguration : 0s,
          .taper = site.taper().value_or(1),
          .max_open_messages = max_open_messages(simulation),
          .ranks = placement.size(),
          .is_contended = !simulation.sprays() || site.taper().value_or(0) < kFullBisection};
}

void allow_trials(const Simulation& simulation, const Placement& placement, int job,
                  int traffic_class, workload::Cluster& cluster) {
  const std::int64_t gpus = simulation.topology->gpu_count();
  if (gpus / kMaxGpusForEachRank > placement.size() && gpus * (job + 1) > kFewGpusLaidOut) return;
  if (simulation.circuits && placement.size() > kMaxRanksTriedOnCircuits) return;
  cluster.trial = [simulation, placement, traffic_class](const workload::LoweredCollective& lowered,
                                                         std::span<const workload::Group> groups,
                                                         std::optional<Duration> limit) {
    Simulation trial =
        trial_of(simulation, {.placement = placement_of(groups, placement),
                              .workload = std::make_shared<SideBySide>(lowered, groups[0].size),
                              .traffic_class = traffic_class});
    trial.time_limit = limit;
    return time_of_trial(trial);
  };
}

}  // namespace sennit::sim
