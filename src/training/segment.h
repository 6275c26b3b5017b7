#pragma once

#include <optional>
#include <string_view>

#include "training/grid.h"
#include "workload/recipe_cache.h"

namespace sennit::training {

/// A collective that every group along an axis makes.
struct Traffic {
  std::string_view name;
  Purpose purpose = Purpose::kTensor;
  Axis axis = Axis::kTensor;
  collective::Operation operation = collective::Operation::kAllReduce;
  double bytes = 0;
  int element_size = 2;
  bool is_steered = false;  // By the job's algorithm and precision.
  bool returns = false;     // An all-to-all from the experts, not to them.

  auto operator<=>(const Traffic&) const = default;
};

/// A piece of a pass: seconds of compute, and the traffic that runs beside them.
struct Segment {
  double compute = 0;
  double expert_compute = 0;  // Grows with the rank's load.
  std::optional<Traffic> traffic;
  /// Inside a node, a product and its collective can be cut up and interleaved. This share of the
  /// traffic then hides behind at most `cover` seconds, which another segment holds.
  double hidden_share = 0;
  double cover = 0;

  bool operator==(const Segment&) const = default;
};

}  // namespace sennit::training
