#pragma once

#include <vector>

#include "training/kernels.h"
#include "training/segment.h"

namespace sennit::training {

/// Consecutive layers. The embedding goes with the model's first, and the output with its last.
struct Slice {
  int begin = 0;
  int end = 0;
  bool has_embedding = false;
  bool has_output = false;
};

/// The slice of each chunk, the last with the prediction layers.
std::vector<Slice> slices_of(const TrainingSetup& setup);

/// How many one rank holds, before any sharding.
struct Parameters {
  double dense = 0;
  double expert = 0;
};

Parameters parameters_of(const TrainingSetup& setup, const Slice& slice);

/// What one micro-batch of training costs a rank.
class Costs {
 public:
  explicit Costs(const TrainingSetup& setup);

  [[nodiscard]] std::vector<Segment> forward(const Slice& slice) const;
  [[nodiscard]] std::vector<Segment> backward(const Slice& slice) const;
  /// The seconds to update these, once a step.
  [[nodiscard]] double optimizer(const Parameters& held) const;
  /// The bytes of a micro-batch between two layers, on all of a tensor-parallel group.
  [[nodiscard]] double boundary_bytes() const;

 private:
  using Segments = std::vector<Segment>;

  void add_layer(Segments& pass, int layer, bool is_forward) const;
  void add_attention(Segments& pass, double seconds, bool is_forward) const;
  void add_experts(Segments& pass, double beside_dispatch, double seconds, bool is_forward) const;
  /// The collectives around one tensor-parallel block, whose products take `seconds`.
  void add_tensor_traffic(Segments& pass, double seconds) const;
  void add_ends(Segments& pass, const Slice& slice, bool is_forward) const;

  const TrainingSetup& setup_;
  Kernels kernels_;
  Batch batch_;
};

}  // namespace sennit::training
