#pragma once

#include <optional>
#include <string_view>

#include "training/grid.h"
#include "training/routing.h"
#include "workload/lowering_cache.h"

namespace sennit::training {

/// A collective that every group along an axis makes.
struct Traffic {
  std::string_view name;
  Purpose purpose = Purpose::kTensor;
  ParallelAxis axis = ParallelAxis::kTensor;
  collective::Operation operation = collective::Operation::kAllReduce;
  double bytes = 0;
  int element_size = 2;
  bool uses_job_algorithm = false;  // The job's `algorithm` and `precision` apply to it.
  bool is_combine = false;  // The all-to-all is the combine, which returns tokens from the experts.
  ExpertLoad load{};

  auto operator<=>(const Traffic&) const = default;
};

/// A piece of a pass: seconds of compute, and the traffic that overlaps them.
struct PassSegment {
  double compute = 0;
  double expert_compute = 0;  // It is multiplied by the load of the rank's experts.
  ExpertLoad load{};
  double host = 0;  // The host takes this long to launch kernels, ahead of the GPU if it can.
  std::optional<Traffic> traffic;
  /// Tensor-parallel overlap: inside a node, a matmul and its collective can be split and
  /// interleaved. This share of the traffic then hides behind at most `hiding_compute` seconds,
  /// which another segment counts.
  double hidden_share = 0;
  double hiding_compute = 0;

  [[nodiscard]] double peak_compute() const { return compute + expert_compute * load.peak; }

  bool operator==(const PassSegment&) const = default;
};

}  // namespace sennit::training
