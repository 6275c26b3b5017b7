#include "training/kernels.h"

#include <cmath>

namespace sennit::training {
namespace {

// These are the bytes that a kernel reads and writes for each element.
constexpr double kNormBytes = 4;
constexpr double kResidualBytes = 6;
constexpr double kCastBytes = 4;     // The cast to FP8 also writes a transposed copy.
constexpr double kPermuteBytes = 8;  // Each copy of a token is permuted to its expert and back.
constexpr double kLogitBytes = 8;    // The softmax runs in FP32.
/// An unfused score is written, goes through softmax and through dropout with its mask, and is
/// read.
constexpr double kScoreBytes = 2 + 4 + 5 + 2;

}  // namespace

LayerTimes KernelModel::layer(int index, const Batch& batch) const {
  const Model& model = deployment_.model;
  const ParallelGrid& grid = deployment_.grid;
  const double tokens = batch.tokens();
  const double own = local_tokens(tokens) * model.hidden;
  const LayerShape shape = layer_shape(model, index, grid.tp, batch.keys);
  const MixerShape mixer = shape.mixer.value_or(MixerShape{});
  const AttentionShape heads = mixer.attention.value_or(AttentionShape{});
  const double queries = tokens * heads.heads * heads.head_dim;
  const double width = shape.mlp ? shape.mlp->width / grid.tp : 0;
  const int blocks = shape.blocks();

  LayerTimes times{.projections = projections(mixer.projections, tokens),
                   .attention = shape.mixer ? attention(mixer, batch) : 0,
                   .mlp = width > 0 ? mlp(tokens, model.hidden, width) : 0,
                   .other = memory_bound(
                       blocks * kResidualBytes * own + tokens * mixer.elementwise_bytes_per_token,
                       blocks + mixer.kernels)};
  if (mixer.attention && !deployment_.software.fused_attention) {
    times.scores = memory_bound(kScoreBytes * tokens * batch.keys * heads.heads, 2);
  }
  double activations = tokens * width;
  if (shape.experts) {
    const ExpertsShape& experts = *shape.experts;
    const double rows = tokens * experts.top_k * grid.expert_tp / grid.tp;
    const double expert_width = experts.mlp.width / grid.expert_tp;
    // A small batch leaves some experts' weights unread.
    const double idle =
        std::pow(1 - 1.0 * experts.top_k / experts.count, rows * grid.ep / experts.top_k);
    times.experts =
        mlp(rows, experts.token_width, expert_width, (1 - idle) * experts.count / grid.ep);
    times.mlp += matmul(local_tokens(tokens), model.hidden, experts.count, false) +
                 projections(experts.projections, tokens);
    times.other += memory_bound(kPermuteBytes * rows * experts.token_width, 4);
    activations += rows * expert_width;
  }
  times.norms = memory_bound(
      blocks * kNormBytes * own + (model.gated ? 3 : 2) * kActivationSize * activations,
      blocks + (activations > 0 ? 1 : 0));
  if (deployment_.fp8) {
    times.other += memory_bound(kCastBytes * (2 * own + queries + activations), 4);
  }
  return times;
}

double KernelModel::embedding(double tokens) const {
  return memory_bound(2 * kActivationSize * tokens * deployment_.model.hidden);
}

double KernelModel::output(double tokens) const {
  const double columns = 1.0 * deployment_.model.vocabulary / deployment_.grid.tp;
  return matmul(tokens, deployment_.model.hidden, columns, false) +
         memory_bound(kLogitBytes * tokens * columns, 3);
}

double KernelModel::memory_bound(double bytes, int kernels) const {
  return bytes / (deployment_.node.memory_rate.bytes_per_second() * deployment_.efficiency.memory) +
         kernels * to_seconds(deployment_.efficiency.kernel);
}

double KernelModel::local_tokens(double tokens) const {
  return deployment_.software.sequence_parallel ? tokens / deployment_.grid.tp : tokens;
}

double KernelModel::matmul(double rows, double inner, double columns, bool fp8,
                           double matrices) const {
  const double rate = fp8 ? deployment_.node.fp8_flops * deployment_.efficiency.fp8_matmul
                          : deployment_.node.flops * deployment_.efficiency.matmul;
  const double inputs = (rows + matrices * columns) * inner * (fp8 ? 1 : kActivationSize);
  return 2 * rows * inner * columns / rate +
         memory_bound(inputs + rows * columns * kActivationSize);
}

double KernelModel::mlp(double rows, double token_width, double width, double matrices) const {
  const double columns = deployment_.model.gated ? 2 * width : width;
  return matmul(rows, token_width, columns, deployment_.fp8, matrices) +
         matmul(rows, width, token_width, deployment_.fp8, matrices);
}

double KernelModel::projections(std::span<const Product> products, double tokens) const {
  double seconds = 0;
  for (const Product& product : products) {
    seconds += matmul(product.is_on_local_tokens ? local_tokens(tokens) : tokens, product.inner,
                      product.columns, deployment_.fp8);
  }
  return seconds;
}

double KernelModel::attention(const MixerShape& mixer, const Batch& batch) const {
  const double fused_rate = deployment_.node.flops * deployment_.efficiency.attention;
  if (batch.is_decoding) {
    return batch.tokens() * mixer.decode_flops / fused_rate +
           memory_bound(batch.sequences * mixer.decode_elements * kActivationSize);
  }
  const double other = batch.tokens() * mixer.other_flops_per_token / fused_rate;
  if (!mixer.attention) return other;
  const AttentionShape& shape = *mixer.attention;
  const double width = shape.heads * (shape.head_dim + shape.value_dim);
  const double bytes =
      kActivationSize * (batch.tokens() * width + batch.sequences * batch.keys * shape.kv_width());
  if (deployment_.software.fused_attention) {
    return other + 2 * batch.tokens() * shape.mean_keys(batch.keys) * width / fused_rate +
           memory_bound(bytes, deployment_.grid.cp);
  }
  return other +
         2 * batch.tokens() * batch.keys * width /
             (deployment_.node.flops * deployment_.efficiency.matmul) +
         memory_bound(bytes, 2);
}

}  // namespace sennit::training
