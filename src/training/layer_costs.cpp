#include "training/layer_costs.h"

#include <cmath>

namespace sennit::training {
namespace {

// These are the bytes that a forward kernel reads and writes for each element.
constexpr double kNormBytes = 4;
constexpr double kResidualBytes = 6;
constexpr double kPermuteBytes = 8;  // Each copy of a token is permuted to its expert and back.
constexpr double kLogitBytes = 8;    // The softmax runs in FP32.
constexpr double kScoreBytes = 9;    // Softmax, and dropout with its mask.
constexpr double kMergeBytes = 10;   // A block's output is added to an FP32 sum.

// These are the ratios of a kernel's backward time to its forward time.
constexpr double kFusedAttentionBackward = 2.5;  // FlashAttention recomputes the scores.
constexpr double kMemoryBoundBackward = 1.5;     // Two reads and a write replace one of each.

/// Each expert's last tile of rows is half empty on average.
constexpr double kIdleRows = 64;

/// Tensor cores load rows whose length is a multiple of this at full speed.
constexpr double kAlignment = 8;

TwoWay with_backward(double ratio, Kernels forward) { return {forward, ratio * forward}; }

}  // namespace

TwoWay LayerKernels::all() const {
  TwoWay sum;
  for (const TwoWay& part : {norms, attention, projections, mlp, experts, other}) sum += part;
  return sum;
}

LayerKernels LayerCosts::layer(const LayerShape& shape) const {
  const double hidden = deployment_.model.hidden;
  const int tp = deployment_.grid.tp;
  const double residual = shape.blocks() * local_tokens() * hidden;
  LayerKernels layer{.norms = elementwise(kNormBytes * residual, shape.blocks()),
                     .other = elementwise(kResidualBytes * residual, shape.blocks())};
  if (const std::optional<MixerShape>& mixer = shape.mixer) {
    layer.projections = projections(mixer->projections);
    layer.attention = attention(*mixer);
    layer.other +=
        elementwise(batch_.tokens() * mixer->elementwise_bytes_per_token, mixer->kernels);
  }
  if (shape.mlp) {
    layer.mlp = mlp(batch_.tokens(), hidden, *shape.mlp, tp);
    layer.norms += activation(batch_.tokens(), *shape.mlp, tp);
  }
  if (const std::optional<ExpertsShape>& routed = shape.experts) {
    layer.mlp += linear({local_tokens(), hidden, 1.0 * routed->count});
    layer.mlp += projections(routed->projections);
    layer.experts = experts(*routed);
    layer.norms += activation(expert_rows(*routed), routed->mlp, deployment_.grid.expert_tp);
  }
  return layer;
}

TwoWay LayerCosts::embedding() const {
  const Model& model = deployment_.model;
  TwoWay lookup = elementwise(2 * kActivationSize * batch_.tokens() * model.hidden);
  // The gradient is as large as the table: it is cleared, and then added to the sum.
  const double table = model.embedding_parameters() / deployment_.grid.tp;
  lookup += {.backward = kernels_.memory_bound(2 * (kActivationSize + gradient_size_) * table, 2)};
  lookup.weight = lookup.backward;  // Tokens have no gradient.
  return lookup;
}

TwoWay LayerCosts::output(double tokens) const {
  const double columns = 1.0 * deployment_.model.vocabulary / deployment_.grid.tp;
  TwoWay output = linear({tokens, 1.0 * deployment_.model.hidden, columns});
  const Kernels loss = kernels_.memory_bound(kLogitBytes * tokens * columns, 3);
  return output += with_backward(kMemoryBoundBackward, loss.at_speed(software_.loss_speed));
}

double LayerCosts::local_tokens() const {
  return batch_.tokens() / (software_.sequence_parallel ? deployment_.grid.tp : 1);
}

double LayerCosts::expert_rows(const ExpertsShape& experts) const {
  // Without sequence parallelism each tensor-parallel rank routes every token.
  return local_tokens() * experts.top_k *
         (software_.sequence_parallel ? deployment_.grid.expert_tp : 1);
}

double LayerCosts::lookback(const MixerShape& mixer) const {
  if (!mixer.attention) return batch_.keys;
  const Reach& reach = mixer.attention->reach;
  const bool is_local = reach.stride == 0 && reach.compression == 0 && reach.top_keys == 0;
  return is_local ? mixer.attention->most_keys(batch_.keys) : batch_.keys;
}

TwoWay LayerCosts::linear(const Gemm& whole) const {
  const auto& [rows, inner, columns, dtype, count, output_bytes] = whole;
  const double each = rows / count;
  const double tiled = count > 1 ? each + kIdleRows : each;
  // The weight's gradient is added to those of earlier micro-batches, by its own kernel or another.
  const bool is_fused = software_.fused_accumulation;
  const Kernels weight = kernels_.gemm(
      {inner, each, columns, dtype, count, is_fused ? 2 * gradient_size_ : kActivationSize});
  TwoWay product{kernels_.gemm({tiled, inner, columns, dtype, count}),
                 kernels_.gemm({tiled, columns, inner, dtype, count}) + weight, weight};
  if (!is_fused) {
    const Kernels sum =
        kernels_.memory_bound(count * inner * columns * (kActivationSize + 2 * gradient_size_));
    product += {.backward = sum, .weight = sum};
  }
  if (dtype == Dtype::kBf16) return product;
  // A cast also writes a transposed copy. NVFP4 first reads the tensor to rotate and to scale it.
  const double bytes = kActivationSize * (dtype == Dtype::kNvfp4 ? 2 : 1) + 2 * size_of(dtype);
  const TwoWay casts{kernels_.memory_bound(bytes * rows * inner),
                     kernels_.memory_bound(bytes * rows * columns)};
  return product += casts.at_speed(software_.cast_speed);
}

TwoWay LayerCosts::projections(std::span<const Product> products) const {
  TwoWay sum;
  for (const auto& [inner, columns, is_local] : products) {
    sum += linear({is_local ? local_tokens() : batch_.tokens(), inner, columns, deployment_.dtype});
  }
  return sum;
}

TwoWay LayerCosts::mlp(double rows, double token_width, const MlpShape& shape, int parts,
                       double matrices) const {
  const double width = shape.width / parts;
  const Dtype dtype = deployment_.dtype;
  TwoWay sum = linear({rows, token_width, shape.gated ? 2 * width : width, dtype, matrices});
  return sum += linear({rows, width, token_width, dtype, matrices});
}

TwoWay LayerCosts::activation(double rows, const MlpShape& shape, int parts) const {
  return elementwise((shape.gated ? 3 : 2) * kActivationSize * rows * shape.width / parts);
}

TwoWay LayerCosts::experts(const ExpertsShape& experts) const {
  const ParallelGrid& grid = deployment_.grid;
  const double rows = expert_rows(experts);
  // A small batch leaves some experts' weights unread.
  const double idle =
      std::pow(1 - 1.0 * experts.top_k / experts.count, rows * grid.ep / experts.top_k);
  const double matrices = std::max(1.0, (1 - idle) * experts.count / grid.ep);
  TwoWay sum = mlp(rows, experts.token_width, experts.mlp, grid.expert_tp, matrices)
                   .at_speed(software_.expert_speed);
  return sum += elementwise(kPermuteBytes * rows * experts.token_width, 4);
}

TwoWay LayerCosts::attention(const MixerShape& mixer) const {
  if (batch_.is_decoding) {
    const double cache = batch_.sequences * mixer.decode_elements * kActivationSize;
    return {kernels_.memory_bound(cache) +
            Kernels{kernels_.attention_flops(batch_.tokens() * mixer.decode_flops)}};
  }
  TwoWay sum =
      with_backward(kFusedAttentionBackward,
                    {kernels_.attention_flops(batch_.tokens() * mixer.other_flops_per_token)});
  if (!mixer.attention) return sum;
  const AttentionShape& shape = *mixer.attention;
  if (software_.attention_kernel == AttentionKernel::kUnfused) {
    return sum += unfused_attention(shape);
  }
  // A ring brings the keys of each other rank that a query looks back to.
  const int reached = 1 + static_cast<int>(std::ceil(lookback(mixer) / batch_.queries));
  const bool is_ring = software_.context_exchange == ContextExchange::kRing;
  const int blocks = is_ring ? std::min(reached, deployment_.grid.cp) : 1;
  sum += with_backward(kFusedAttentionBackward, kernels_.fused_attention(shape, batch_, blocks));
  const double outputs = batch_.tokens() * shape.heads * shape.value_dim;
  return sum += elementwise((blocks - 1) * kMergeBytes * outputs, blocks - 1);
}

TwoWay LayerCosts::unfused_attention(const AttentionShape& shape) const {
  const double heads = batch_.sequences * shape.heads;
  const Kernels products =
      kernels_.gemm({batch_.queries, shape.head_dim, batch_.keys, Dtype::kBf16, heads}) +
      kernels_.gemm({batch_.queries, batch_.keys, shape.value_dim, Dtype::kBf16, heads});
  const bool is_aligned = std::fmod(shape.head_dim, kAlignment) == 0;
  TwoWay sum = with_backward(2, products.at_speed(is_aligned ? 1 : software_.misaligned_speed));
  sum +=
      with_backward(kMemoryBoundBackward,
                    kernels_.memory_bound(kScoreBytes * heads * batch_.queries * batch_.keys, 2));
  return sum.at_speed(software_.attention_speed);
}

TwoWay LayerCosts::elementwise(double bytes, double count) const {
  return with_backward(kMemoryBoundBackward,
                       kernels_.memory_bound(bytes / software_.elementwise_speed, count));
}

}  // namespace sennit::training
