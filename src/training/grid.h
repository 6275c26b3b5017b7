#pragma once

#include <numeric>

#include "training/workload_names.h"

namespace sennit::training {

/// A dimension of parallelism. Each divides the ranks into process groups.
enum class ParallelAxis : std::uint8_t {
  kTensor,
  kContext,
  kData,     // All ranks with the same dense parameters, across both cp and dp.
  kShard,    // Those of them that divide one copy of the sharded state,
  kReplica,  // and those that hold the same shard.
  kExpertTensor,
  kExpert,
  kExpertShard,
  kExpertReplica,
  /// Two stages equally far from the two ends. The first and the last share a tied embedding, and
  /// under DualPipe each two share all their weights.
  kMirror,
  kPipeline,  // One rank of each stage.
  kIsland,    // The ranks of one stage in one island,
  kOuter,     // and those with the same place in each island.
  kAll,
};

/// The degrees of parallelism. Ranks are numbered in Megatron's order: tp varies fastest, then cp,
/// dp and pp. For expert layers, a stage's ranks are ordered by expert_tp, then ep, then replica.
struct ParallelGrid {
  int tp = 1;
  int cp = 1;
  int dp = 1;
  int pp = 1;
  int ep = 1;
  int expert_tp = 1;
  int replicas = 1;  // Hybrid sharding keeps this many copies of the sharded state.
  /// Under DiLoCo, this many runs of data-parallel ranks train apart. The data, shard and replica
  /// axes then lie inside one such island.
  int islands = 1;

  [[nodiscard]] int stage_size() const { return tp * cp * dp; }
  [[nodiscard]] int island_size() const { return stage_size() / islands; }
  [[nodiscard]] int ranks() const { return stage_size() * pp; }
  [[nodiscard]] int stage_of(Rank rank) const { return rank / stage_size(); }
  [[nodiscard]] int size_of(ParallelAxis axis) const { return first_group(axis).size; }

  [[nodiscard]] Group group_of(ParallelAxis axis, Rank rank) const {
    Group group = first_group(axis);
    if (axis == ParallelAxis::kMirror && pp > 1) {
      const int stage = stage_of(rank);
      const int nearer = stage < pp - stage ? stage : pp - 1 - stage;
      return {rank - (stage - nearer) * stage_size(), (pp - 1 - 2 * nearer) * stage_size(), 2};
    }
    group.first = rank - rank / group.stride % group.size * group.stride;
    return group;
  }

  /// Returns the index of the rank's group among the groups that have members in its stage. They
  /// are numbered in the order of those members.
  [[nodiscard]] int group_index(ParallelAxis axis, Rank rank) const {
    const Group group = first_group(axis);
    const int place = rank % stage_size();
    return place % group.stride + place / (group.stride * group.size) * group.stride;
  }

 private:
  [[nodiscard]] int expert_data() const { return island_size() / (expert_tp * ep); }
  [[nodiscard]] int expert_replicas() const { return std::gcd(replicas, expert_data()); }

  [[nodiscard]] Group first_group(ParallelAxis axis) const {
    switch (axis) {
      case ParallelAxis::kTensor:
        return {0, 1, tp};
      case ParallelAxis::kContext:
        return {0, tp, cp};
      case ParallelAxis::kData:
        return {0, tp, cp * dp / islands};
      case ParallelAxis::kShard:
        return {0, tp, cp * dp / islands / replicas};
      case ParallelAxis::kReplica:
        return {0, island_size() / replicas, replicas};
      case ParallelAxis::kExpertTensor:
        return {0, 1, expert_tp};
      case ParallelAxis::kExpert:
        return {0, expert_tp, ep};
      case ParallelAxis::kExpertShard:
        return {0, expert_tp * ep, expert_data() / expert_replicas()};
      case ParallelAxis::kExpertReplica:
        return {0, island_size() / expert_replicas(), expert_replicas()};
      case ParallelAxis::kMirror:
        return pp > 1 ? Group{0, stage_size() * (pp - 1), 2} : Group{0, 1, 1};
      case ParallelAxis::kPipeline:
        return {0, stage_size(), pp};
      case ParallelAxis::kIsland:
        return {0, 1, island_size()};
      case ParallelAxis::kOuter:
        return {0, island_size(), islands};
      case ParallelAxis::kAll:
        break;
    }
    return {0, 1, ranks()};
  }
};

}  // namespace sennit::training
