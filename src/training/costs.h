#pragma once

#include <vector>

#include "training/kernels.h"
#include "training/pass_segment.h"

namespace sennit::training {

/// A range of consecutive layers. The embedding goes with the model's first layer, and the output
/// layer with its last.
struct LayerRange {
  int begin = 0;
  int end = 0;
  bool has_embedding = false;
  bool has_output = false;
};

/// Returns the layers of each pipeline chunk. The last one includes the prediction layers.
std::vector<LayerRange> layer_ranges_of(const TrainingSetup& setup);

/// The number of parameters that one rank holds, before any ZeRO sharding.
struct Parameters {
  double dense = 0;
  double expert = 0;
};

Parameters parameters_of(const TrainingSetup& setup, const LayerRange& range);

/// What one micro-batch of training costs a rank.
class MicroBatchCosts {
 public:
  explicit MicroBatchCosts(const TrainingSetup& setup);

  [[nodiscard]] std::vector<PassSegment> forward(const LayerRange& range) const;
  [[nodiscard]] std::vector<PassSegment> backward(const LayerRange& range) const;
  /// Returns the seconds of a backward pass's compute that repeat the forward pass, at the mean
  /// load.
  [[nodiscard]] double recomputation(const LayerRange& range) const;
  /// Returns the seconds that the optimizer takes to update these parameters, once a step.
  [[nodiscard]] double optimizer(const Parameters& held) const;
  /// Returns the size of a micro-batch's activations between two layers, over the whole
  /// tensor-parallel group.
  [[nodiscard]] double boundary_bytes() const;

 private:
  using Segments = std::vector<PassSegment>;

  void add_layer(Segments& pass, int layer, bool is_forward) const;
  void add_recomputation(Segments& pass, int layer) const;
  void add_attention(Segments& pass, const MixerShape& mixer, double seconds,
                     bool is_forward) const;
  void add_experts(Segments& pass, double during_dispatch, double seconds, bool is_forward) const;
  /// Adds the collectives around one tensor-parallel block, whose matmuls take `seconds`.
  void add_tensor_traffic(Segments& pass, double seconds) const;
  void add_embedding_and_output(Segments& pass, const LayerRange& range, bool is_forward) const;

  const TrainingSetup& setup_;
  KernelModel kernels_;
  Batch batch_;
};

}  // namespace sennit::training
