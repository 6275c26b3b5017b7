#pragma once

#include "training/layer_shape.h"
#include "training/setup.h"

namespace sennit::training {

inline constexpr double kActivationSize = 2;

/// What a tensor-parallel group works on in one pass.
struct Batch {
  double sequences = 1;
  double queries = 1;  // For each sequence, as `keys` is.
  double keys = 1;
  bool is_decoding = false;

  [[nodiscard]] double tokens() const { return sequences * queries; }
};

/// The seconds that one rank spends on each part of a layer's forward pass.
struct LayerTimes {
  double projections = 0;
  double attention = 0;
  double scores = 0;   // The memory traffic of unfused attention.
  double mlp = 0;      // The dense MLP, or the router and the shared experts.
  double experts = 0;  // The routed experts, with a balanced load.
  double norms = 0;    // Norms and activation functions: cheap to recompute, large to store.
  double other = 0;    // Residuals, RoPE, permuting tokens, and casts to FP8.
};

/// An additive roofline model. A kernel takes its FLOPs at a share of the GPU's peak, plus its
/// bytes at a share of the HBM bandwidth, plus a fixed overhead. So small matmuls are less
/// efficient than large ones.
class KernelModel {
 public:
  explicit KernelModel(const Deployment& deployment) : deployment_(deployment) {}

  [[nodiscard]] LayerTimes layer(int index, const Batch& batch) const;
  [[nodiscard]] double embedding(double tokens) const;
  /// Returns the time of the output layer and its softmax.
  [[nodiscard]] double output(double tokens) const;
  /// Returns the time of elementwise kernels, which only read and write memory.
  [[nodiscard]] double memory_bound(double bytes, int kernels = 1) const;

  /// Returns the tokens that a rank holds between tensor-parallel blocks, where sequence
  /// parallelism splits them.
  [[nodiscard]] double local_tokens(double tokens) const;

 private:
  /// With several `matrices` this is a grouped GEMM: the rows are divided among that many weight
  /// matrices of the same shape.
  [[nodiscard]] double matmul(double rows, double inner, double columns, bool fp8,
                              double matrices = 1) const;
  [[nodiscard]] double mlp(double rows, double token_width, double width,
                           double matrices = 1) const;
  [[nodiscard]] double projections(std::span<const Product> products, double tokens) const;
  [[nodiscard]] double attention(const MixerShape& mixer, const Batch& batch) const;

  const Deployment& deployment_;
};

}  // namespace sennit::training
