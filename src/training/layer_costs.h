#pragma once

#include "training/kernels.h"

namespace sennit::training {

/// The kernels of one operation in each pass.
struct TwoWay {
  Kernels forward;
  Kernels backward;
  Kernels weight;  // The part of `backward` that finds the gradients of weights.

  [[nodiscard]] Kernels in(PassKind kind) const {
    if (kind == PassKind::kInputGradient) {
      return {backward.seconds - weight.seconds, backward.count - weight.count};
    }
    if (kind == PassKind::kWeightGradient) return weight;
    return kind == PassKind::kForward ? forward : backward;
  }
  TwoWay& operator+=(const TwoWay& other) {
    return *this = {forward + other.forward, backward + other.backward, weight + other.weight};
  }
  [[nodiscard]] TwoWay at_speed(double speed) const {
    return {forward.at_speed(speed), backward.at_speed(speed), weight.at_speed(speed)};
  }
};

/// What one rank runs for each part of a layer.
struct LayerKernels {
  TwoWay norms;  // Norms and activation functions: cheap to recompute, and large to store.
  TwoWay attention;
  TwoWay projections;
  TwoWay mlp;      // The dense MLP, or the router and the shared experts.
  TwoWay experts;  // The routed experts with a balanced load, and the permutation of their tokens.
  TwoWay other;    // Residuals, RoPE and the like.

  [[nodiscard]] TwoWay all() const;
};

/// Lists the kernels of a model's layers, for one batch.
class LayerCosts {
 public:
  LayerCosts(const Deployment& deployment, const Batch& batch, double gradient_size = 2)
      : deployment_(deployment),
        software_(deployment.software),
        kernels_(deployment),
        batch_(batch),
        gradient_size_(gradient_size) {}

  [[nodiscard]] LayerKernels layer(const LayerShape& shape) const;
  [[nodiscard]] TwoWay embedding() const;
  /// The output layer and the loss, for this many of the batch's tokens.
  [[nodiscard]] TwoWay output(double tokens) const;

  /// Returns the tokens that a rank holds between tensor-parallel blocks, where sequence
  /// parallelism splits them.
  [[nodiscard]] double local_tokens() const;
  /// Returns the copies of tokens that a rank's experts take, with a balanced load.
  [[nodiscard]] double expert_rows(const ExpertsShape& experts) const;

  /// Returns how far back a query looks, in tokens: its window, or the whole sequence.
  [[nodiscard]] double lookback(const MixerShape& mixer) const;

  [[nodiscard]] const KernelModel& kernels() const { return kernels_; }
  [[nodiscard]] const Batch& batch() const { return batch_; }

 private:
  /// The rows are divided among `count` weight matrices.
  [[nodiscard]] TwoWay linear(const Gemm& whole) const;
  [[nodiscard]] TwoWay projections(std::span<const Product> products) const;
  [[nodiscard]] TwoWay mlp(double rows, double token_width, const MlpShape& shape, int parts,
                           double matrices = 1) const;
  [[nodiscard]] TwoWay activation(double rows, const MlpShape& shape, int parts) const;
  [[nodiscard]] TwoWay experts(const ExpertsShape& experts) const;
  [[nodiscard]] TwoWay attention(const MixerShape& mixer) const;
  [[nodiscard]] TwoWay unfused_attention(const AttentionShape& shape) const;
  [[nodiscard]] TwoWay elementwise(double bytes, double count = 1) const;

  const Deployment& deployment_;
  const Software& software_;
  KernelModel kernels_;
  Batch batch_;
  double gradient_size_;
};

}  // namespace sennit::training
