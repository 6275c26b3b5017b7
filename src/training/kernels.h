#pragma once

#include "training/layer_shape.h"
#include "training/setup.h"

namespace sennit::training {

inline constexpr double kActivationSize = 2;
inline constexpr double kLeastShareOfPeak = 0.05;

/// What a tensor-parallel group works on in one pass.
struct Batch {
  double sequences = 1;
  double queries = 1;  // For each sequence, as `keys` is.
  double keys = 1;
  bool is_decoding = false;

  [[nodiscard]] double tokens() const { return sequences * queries; }
};

/// The time that some kernels take on the GPU, and how many of them the host has to launch.
struct Kernels {
  double seconds = 0;
  double count = 0;

  friend Kernels operator+(Kernels one, Kernels other) {
    return {one.seconds + other.seconds, one.count + other.count};
  }
  friend Kernels operator*(double times, Kernels kernels) {
    return {times * kernels.seconds, times * kernels.count};
  }
  [[nodiscard]] Kernels at_speed(double speed) const { return {seconds / speed, count}; }
};

/// `count` independent matrix products of one shape, in one kernel.
struct Gemm {
  double rows = 0;
  double inner = 0;
  double columns = 0;
  Dtype dtype = Dtype::kBf16;
  double count = 1;
  double output_bytes = kActivationSize;  // What is read and written for each element of a result.
};

/// Returns every figure that a job's `efficiency` can state, as its GPU and its software give it.
Efficiency usual_efficiency(const Node& node, const Software& software);

/// The time of single kernels, by their shape. The GPU's figures come from measured kernels, and
/// the software's scale them.
class KernelModel {
 public:
  explicit KernelModel(const Deployment& deployment);

  [[nodiscard]] Kernels gemm(const Gemm& gemm) const;
  /// The forward pass of causal attention whose keys come in `blocks` parts, a kernel for each.
  [[nodiscard]] Kernels fused_attention(const AttentionShape& shape, const Batch& batch,
                                        int blocks = 1) const;
  /// FLOPs that are interleaved with other work, as in a scan or in decoding.
  [[nodiscard]] double attention_flops(double flops) const { return flops / attention_rate_; }
  /// Kernels that only read and write memory.
  [[nodiscard]] Kernels memory_bound(double bytes, double count = 1) const {
    return {bytes / memory_rate_ + count * overhead_, count};
  }

 private:
  const workload::KernelFigures& figures_;
  double sms_;
  std::array<double, 4> matmul_rates_{};  // By Dtype.
  double attention_rate_;
  double memory_rate_;
  double overhead_;
};

}  // namespace sennit::training
