#pragma once

#include "training/workload_names.h"

namespace sennit::training {

/// Who talks to whom.
enum class Axis : std::uint8_t {
  kTensor,
  kContext,
  kData,  // Those that hold the same dense parameters, so context ranks too.
  kExpertTensor,
  kExpert,
  kExpertData,
  kPipelineEnds,
  kAll,
};

/// The degrees of parallelism. Ranks count through tp, cp, dp and pp, the first fastest. For its
/// experts, a stage's ranks count through expert_tp, ep and their replicas.
struct Grid {
  int tp = 1;
  int cp = 1;
  int dp = 1;
  int pp = 1;
  int ep = 1;
  int expert_tp = 1;

  [[nodiscard]] int stage_size() const { return tp * cp * dp; }
  [[nodiscard]] int ranks() const { return stage_size() * pp; }
  [[nodiscard]] int stage_of(Rank rank) const { return rank / stage_size(); }
  [[nodiscard]] int size_of(Axis axis) const { return first_group(axis).size; }

  [[nodiscard]] Group group_of(Axis axis, Rank rank) const {
    Group group = first_group(axis);
    group.first = rank - rank / group.stride % group.size * group.stride;
    return group;
  }

  /// Counts the groups that have members in the rank's stage, in the order of those members.
  [[nodiscard]] int group_index(Axis axis, Rank rank) const {
    const Group group = first_group(axis);
    const int place = rank % stage_size();
    return place % group.stride + place / (group.stride * group.size) * group.stride;
  }

 private:
  [[nodiscard]] Group first_group(Axis axis) const {
    switch (axis) {
      case Axis::kTensor:
        return {0, 1, tp};
      case Axis::kContext:
        return {0, tp, cp};
      case Axis::kData:
        return {0, tp, cp * dp};
      case Axis::kExpertTensor:
        return {0, 1, expert_tp};
      case Axis::kExpert:
        return {0, expert_tp, ep};
      case Axis::kExpertData:
        return {0, expert_tp * ep, stage_size() / (expert_tp * ep)};
      case Axis::kPipelineEnds:
        return pp > 1 ? Group{0, stage_size() * (pp - 1), 2} : Group{0, 1, 1};
      case Axis::kAll:
        break;
    }
    return {0, 1, ranks()};
  }
};

}  // namespace sennit::training
