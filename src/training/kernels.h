#pragma once

#include "training/setup.h"

namespace sennit::training {

inline constexpr double kActivationSize = 2;

/// What a tensor-parallel group works on in one pass.
struct Batch {
  double sequences = 1;
  double queries = 1;  // Of each sequence.
  double keys = 1;
  bool is_decoding = false;

  [[nodiscard]] double tokens() const { return sequences * queries; }
};

/// One rank's seconds in a layer's forward pass.
struct LayerTimes {
  double projections = 0;
  double attention = 0;
  double scores = 0;   // Unfused attention's passes through memory.
  double mlp = 0;      // Dense, or the router and the shared experts.
  double experts = 0;  // Routed, at an even load.
  double norms = 0;    // With the activations: cheap to redo, and large to keep.
  double other = 0;    // Residuals, rotation, sorting tokens, casts to FP8.
};

/// A kernel takes its FLOPs at a share of the GPU's peak, plus its bytes at a share of the memory's
/// rate, plus a fixed time. So small products are less efficient than large ones.
class Kernels {
 public:
  explicit Kernels(const Deployment& deployment) : on_(deployment) {}

  [[nodiscard]] LayerTimes layer(int index, const Batch& batch) const;
  [[nodiscard]] double embedding(double tokens) const;
  /// The output layer and its softmax.
  [[nodiscard]] double output(double tokens) const;
  /// Kernels that only read and write.
  [[nodiscard]] double stream(double bytes, int kernels = 1) const;

  /// A token's keys and values in one layer, on one rank, in elements: as attention reads them,
  [[nodiscard]] double kv_width() const;
  /// and as they are cached.
  [[nodiscard]] double cache_width() const;
  /// The tokens that a rank holds between the tensor-parallel blocks.
  [[nodiscard]] double own_tokens(double tokens) const;

 private:
  /// The rows are shared among `matrices` of that shape.
  [[nodiscard]] double matmul(double rows, double inner, double columns, bool fp8,
                              double matrices = 1) const;
  [[nodiscard]] double mlp(double rows, double width, double matrices = 1) const;
  [[nodiscard]] double projections(double tokens) const;
  [[nodiscard]] double attention(const Batch& batch) const;

  const Deployment& on_;
};

}  // namespace sennit::training
