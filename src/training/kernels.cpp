#include "training/kernels.h"

#include <algorithm>
#include <cmath>

namespace sennit::training {
namespace {

/// An SM works on a tile of this many rows by this many columns.
constexpr double kTile = 128;

/// Attention's share of the peak is stated for queries and values of 128 each.
constexpr double kUsualHeadWidth = 256;

/// Fused kernels exist for heads whose width is a multiple of this, and others are padded.
constexpr double kHeadStep = 32;

double of_peak(double share) { return std::clamp(share, kLeastShareOfPeak, 1.0); }

double padded(double width) { return kHeadStep * std::ceil(width / kHeadStep); }

}  // namespace

Efficiency usual_efficiency(const Node& node, const Software& software) {
  const workload::KernelFigures& figures = node.kernels;
  const double lasting = figures.sustained * software.speed;
  const bool is_portable = software.attention_kernel == AttentionKernel::kPortable;
  const double attention =
      software.attention_speed * (is_portable ? figures.portable_attention : 1);
  return {of_peak(figures.matmul * lasting), of_peak(figures.fp8_matmul * lasting),
          of_peak(figures.attention * lasting * attention),
          of_peak(figures.memory * software.speed), from_seconds(figures.kernel)};
}

KernelModel::KernelModel(const Deployment& deployment)
    : figures_(deployment.node.kernels), sms_(deployment.node.sms) {
  const Node& node = deployment.node;
  const Efficiency usual = usual_efficiency(node, deployment.software);
  const auto figure = [&](auto member) {
    return (deployment.efficiency.*member).value_or(*(usual.*member));
  };
  const double fp8 = node.fp8_flops * figure(&Efficiency::fp8_matmul);
  const double fp4 = of_peak(figures_.fp4_matmul * figures_.sustained * deployment.software.speed);
  matmul_rates_ = {node.flops * figure(&Efficiency::matmul), fp8, fp8, node.fp4_flops * fp4};
  attention_rate_ = node.flops * figure(&Efficiency::attention);
  memory_rate_ = node.memory_rate.bytes_per_second() * figure(&Efficiency::memory);
  overhead_ = to_seconds(figure(&Efficiency::kernel));
}

Kernels KernelModel::gemm(const Gemm& gemm) const {
  const auto& [rows, inner, columns, dtype, count, output_bytes] = gemm;
  const double rate = matmul_rates_[static_cast<std::size_t>(dtype)];
  // A tile's prologue and epilogue take the same time in any type. Some SMs idle in the last wave.
  const double outputs = count * rows * columns + figures_.matmul_tail * sms_ * kTile * kTile;
  const double arithmetic = 2 * outputs * (inner / rate + figures_.matmul_ramp / matmul_rates_[0]);
  const double bytes =
      count * ((rows + columns) * inner * size_of(dtype) + rows * columns * output_bytes);
  // The two overlap, but not wholly where they are alike.
  return {overhead_ + std::hypot(arithmetic, bytes / memory_rate_), 1};
}

Kernels KernelModel::fused_attention(const AttentionShape& shape, const Batch& batch,
                                     int blocks) const {
  // Causal tiles differ in length, so the last wave leaves about one tile's time on each SM idle.
  const double queries = batch.tokens() * shape.heads + sms_ * kTile;
  const double keys = shape.mean_keys(batch.keys) + blocks * figures_.attention_ramp;
  // Each score's exponential costs the same for any head, so narrow heads are less efficient.
  const double width = (padded(shape.head_dim) + padded(shape.value_dim) + figures_.softmax_width) *
                       kUsualHeadWidth / (kUsualHeadWidth + figures_.softmax_width);
  return {blocks * overhead_ + attention_flops(2 * queries * keys * width), 1.0 * blocks};
}

}  // namespace sennit::training
