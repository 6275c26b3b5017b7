#pragma once

#include <vector>

#include "training/chunks.h"
#include "training/layer_costs.h"
#include "training/pass_segment.h"

namespace sennit::training {

/// What one micro-batch of training costs a rank: its kernels, and the traffic between them.
class MicroBatchCosts {
 public:
  explicit MicroBatchCosts(const TrainingSetup& setup);

  /// A pass of input gradients has all of a backward pass's recomputation and traffic.
  [[nodiscard]] std::vector<PassSegment> pass(PassKind kind, const LayerRange& range) const;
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

  struct Kind {
    LayerShape shape;
    LayerKernels kernels;
  };

  void add_layer(Segments& pass, int layer, PassKind kind, Modules modules) const;
  void add_weight_gradients(Segments& pass, int layer) const;
  void add_recomputation(Segments& pass, const LayerRange& range, int layer) const;
  void add_attention(Segments& pass, const MixerShape& mixer, double seconds,
                     bool is_forward) const;
  void add_experts(Segments& pass, int layer, double during_dispatch, double seconds,
                   bool is_forward) const;
  /// Adds the collectives around one tensor-parallel block, whose matmuls take `seconds`.
  void add_tensor_traffic(Segments& pass, double seconds) const;
  void add_embedding_and_output(Segments& pass, const LayerRange& range, PassKind kind) const;

  const TrainingSetup& setup_;
  const Software& software_;
  LayerCosts layers_;
  std::vector<Kind> kinds_;  // As the model's.
};

/// Returns the work of one tensor-parallel group on one micro-batch.
Batch micro_batch_of(const TrainingSetup& setup);

/// Returns the parts of a layer in `range` that its backward pass runs again.
Modules recomputed_in(const TrainingSetup& setup, const LayerRange& range, int layer);

/// Returns the bytes of each element that is gathered for a product.
double gathered_size(const Deployment& deployment);

}  // namespace sennit::training
