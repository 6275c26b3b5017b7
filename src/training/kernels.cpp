#include "training/kernels.h"

#include <cmath>

namespace sennit::training {
namespace {

// These are the bytes that a kernel reads and writes for each element.
constexpr double kNormBytes = 4;
constexpr double kResidualBytes = 6;
constexpr double kRopeBytes = 4;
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
  const double queries = tokens * model.heads * model.head_dim / grid.tp;
  const bool is_sparse = model.has_experts(index);
  const double width = 1.0 * (is_sparse ? model.experts->shared_ffn : model.ffn) / grid.tp;

  LayerTimes times{.projections = projections(tokens),
                   .attention = attention(batch),
                   .mlp = width > 0 ? mlp(tokens, width) : 0,
                   .other = memory_bound(2 * kResidualBytes * own + kRopeBytes * queries, 3)};
  if (!deployment_.software.fused_attention) {
    times.scores = memory_bound(kScoreBytes * tokens * batch.keys * model.heads / grid.tp, 2);
  }
  double activations = tokens * width;
  if (is_sparse) {
    const Experts& experts = *model.experts;
    const double rows = tokens * experts.top_k * grid.expert_tp / grid.tp;
    const double expert_width = 1.0 * experts.ffn / grid.expert_tp;
    // A small batch leaves some experts' weights unread.
    const double idle =
        std::pow(1 - 1.0 * experts.top_k / experts.count, rows * grid.ep / experts.top_k);
    times.experts = mlp(rows, expert_width, (1 - idle) * experts.count / grid.ep);
    times.mlp += matmul(local_tokens(tokens), model.hidden, experts.count, false);
    times.other += memory_bound(kPermuteBytes * rows * model.hidden, 4);
    activations += rows * expert_width;
  }
  times.norms =
      memory_bound(2 * kNormBytes * own + (model.gated ? 3 : 2) * kActivationSize * activations, 3);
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

double KernelModel::kv_width() const {
  const Model& model = deployment_.model;
  return 1.0 * ceil_div(model.kv_heads, deployment_.grid.tp) * (model.head_dim + model.value_dim());
}

double KernelModel::cache_width() const {
  const std::optional<LatentAttention>& latent = deployment_.model.latent;
  return latent ? latent->kv_rank + latent->rope_dim : kv_width();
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

double KernelModel::mlp(double rows, double width, double matrices) const {
  const Model& model = deployment_.model;
  return matmul(rows, model.hidden, model.gated ? 2 * width : width, deployment_.fp8, matrices) +
         matmul(rows, width, model.hidden, deployment_.fp8, matrices);
}

double KernelModel::projections(double tokens) const {
  const Model& model = deployment_.model;
  const double heads = 1.0 * model.heads / deployment_.grid.tp;
  const double queries = heads * model.head_dim;
  const double out = matmul(tokens, heads * model.value_dim(), model.hidden, deployment_.fp8);
  if (!model.latent) {
    return matmul(tokens, model.hidden, queries + kv_width(), deployment_.fp8) + out;
  }
  const auto [query_rank, kv_rank, rope_dim, value_dim] = *model.latent;
  return matmul(local_tokens(tokens), model.hidden, query_rank + kv_rank + rope_dim,
                deployment_.fp8) +
         matmul(tokens, query_rank > 0 ? query_rank : model.hidden, queries, deployment_.fp8) +
         matmul(tokens, kv_rank, kv_width() - heads * rope_dim, deployment_.fp8) + out;
}

double KernelModel::attention(const Batch& batch) const {
  const Model& model = deployment_.model;
  const double heads = 1.0 * model.heads / deployment_.grid.tp;
  const double scores = batch.tokens() * batch.keys * heads;
  const double head_width = model.head_dim + model.value_dim();
  const double fused_rate = deployment_.node.flops * deployment_.efficiency.attention;
  if (batch.is_decoding) {
    // Latent attention decodes directly on its compressed KV cache.
    const double width = model.latent ? cache_width() + model.latent->kv_rank : head_width;
    return 2 * scores * width / fused_rate +
           memory_bound(batch.sequences * batch.keys * cache_width() * kActivationSize);
  }
  const double bytes = kActivationSize * (batch.tokens() * heads * head_width +
                                          batch.sequences * batch.keys * kv_width());
  if (deployment_.software.fused_attention) {
    return scores * head_width / fused_rate + memory_bound(bytes, deployment_.grid.cp);
  }
  return 2 * scores * head_width / (deployment_.node.flops * deployment_.efficiency.matmul) +
         memory_bound(bytes, 2);
}

}  // namespace sennit::training
