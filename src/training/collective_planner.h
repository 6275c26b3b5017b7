#pragma once

#include <map>

#include "training/pass.h"
#include "training/pass_segment.h"
#include "training/setup.h"
#include "workload/outline.h"

namespace sennit::training {

/// Chooses how a job's collectives run, and owns what its passes point to. Nothing here depends on
/// the speed of kernels or of software, so jobs that differ only in those can share one.
class CollectivePlanner {
 public:
  CollectivePlanner(const Deployment& deployment, Cluster cluster, std::uint64_t seed = 0);

  /// Returns null if the groups have one member, or there is nothing to send. Throws as
  /// LoweringCache::lower does.
  const PlannedCollective* plan(int stage, const Traffic& traffic);
  /// Returns the load of each member of an expert-parallel group.
  const std::vector<double>& loads(ExpertLoad load);
  /// Whether each of a stage's groups along an axis lies inside one node.
  bool is_inside_nodes(int stage, ParallelAxis axis);

  [[nodiscard]] const ParallelGrid& grid() const { return grid_; }
  [[nodiscard]] const Cluster& cluster() const { return lowering_cache_.cluster(); }
  /// The algorithms of the collectives that the job's own `algorithm` governs, by name.
  [[nodiscard]] std::vector<std::string> algorithms() const;
  /// Tells the ranks' kinds, and all the collectives that have been planned.
  void outline(workload::Outline& outline) const;

 private:
  [[nodiscard]] std::vector<Group> groups_of(int stage, ParallelAxis axis) const;

  ParallelGrid grid_;
  Request chosen_;  // The job's own algorithm and precision.
  std::uint64_t seed_;
  LoweringCache lowering_cache_;
  std::map<ExpertLoad, std::vector<double>> loads_;
  std::map<std::pair<int, ParallelAxis>, bool> inside_nodes_;
  std::map<std::pair<int, Traffic>, PlannedCollective> collectives_;
};

}  // namespace sennit::training
