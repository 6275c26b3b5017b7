#include "training/kernels.h"

#include <cmath>

namespace sennit::training {
namespace {

// Bytes read and written for each element.
constexpr double kNormBytes = 4;
constexpr double kResidualBytes = 6;
constexpr double kRotationBytes = 4;
constexpr double kCastBytes = 4;   // To FP8, and transposed.
constexpr double kSortBytes = 8;   // Of a token's copy, to its expert and back.
constexpr double kLogitBytes = 8;  // The softmax runs in FP32.
/// An unfused score is written, passes the softmax, passes dropout with its mask, and is read.
constexpr double kScoreBytes = 2 + 4 + 5 + 2;

}  // namespace

LayerTimes Kernels::layer(int index, const Batch& batch) const {
  const Model& model = on_.model;
  const Grid& grid = on_.grid;
  const double tokens = batch.tokens();
  const double own = own_tokens(tokens) * model.hidden;
  const double queries = tokens * model.heads * model.head_dim / grid.tp;
  const bool is_sparse = model.has_experts(index);
  const double width = 1.0 * (is_sparse ? model.experts->shared_ffn : model.ffn) / grid.tp;

  LayerTimes times{.projections = projections(tokens),
                   .attention = attention(batch),
                   .mlp = width > 0 ? mlp(tokens, width) : 0,
                   .other = stream(2 * kResidualBytes * own + kRotationBytes * queries, 3)};
  if (!on_.software.fused_attention) {
    times.scores = stream(kScoreBytes * tokens * batch.keys * model.heads / grid.tp, 2);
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
    times.mlp += matmul(own_tokens(tokens), model.hidden, experts.count, false);
    times.other += stream(kSortBytes * rows * model.hidden, 4);
    activations += rows * expert_width;
  }
  times.norms =
      stream(2 * kNormBytes * own + (model.gated ? 3 : 2) * kActivationSize * activations, 3);
  if (on_.fp8) times.other += stream(kCastBytes * (2 * own + queries + activations), 4);
  return times;
}

double Kernels::embedding(double tokens) const {
  return stream(2 * kActivationSize * tokens * on_.model.hidden);
}

double Kernels::output(double tokens) const {
  const double columns = 1.0 * on_.model.vocabulary / on_.grid.tp;
  return matmul(tokens, on_.model.hidden, columns, false) +
         stream(kLogitBytes * tokens * columns, 3);
}

double Kernels::stream(double bytes, int kernels) const {
  return bytes / (on_.node.memory_rate.bytes_per_second() * on_.efficiency.memory) +
         kernels * to_seconds(on_.efficiency.kernel);
}

double Kernels::kv_width() const {
  const Model& model = on_.model;
  return 1.0 * ceil_div(model.kv_heads, on_.grid.tp) * (model.head_dim + model.value_dim());
}

double Kernels::cache_width() const {
  const std::optional<Latent>& latent = on_.model.latent;
  return latent ? latent->kv_rank + latent->rope_dim : kv_width();
}

double Kernels::own_tokens(double tokens) const {
  return on_.software.sequence_parallel ? tokens / on_.grid.tp : tokens;
}

double Kernels::matmul(double rows, double inner, double columns, bool fp8, double matrices) const {
  const double rate =
      fp8 ? on_.node.fp8_flops * on_.efficiency.fp8_matmul : on_.node.flops * on_.efficiency.matmul;
  const double inputs = (rows + matrices * columns) * inner * (fp8 ? 1 : kActivationSize);
  return 2 * rows * inner * columns / rate + stream(inputs + rows * columns * kActivationSize);
}

double Kernels::mlp(double rows, double width, double matrices) const {
  const Model& model = on_.model;
  return matmul(rows, model.hidden, model.gated ? 2 * width : width, on_.fp8, matrices) +
         matmul(rows, width, model.hidden, on_.fp8, matrices);
}

double Kernels::projections(double tokens) const {
  const Model& model = on_.model;
  const double heads = 1.0 * model.heads / on_.grid.tp;
  const double queries = heads * model.head_dim;
  const double out = matmul(tokens, heads * model.value_dim(), model.hidden, on_.fp8);
  if (!model.latent) return matmul(tokens, model.hidden, queries + kv_width(), on_.fp8) + out;
  const auto [query_rank, kv_rank, rope_dim, value_dim] = *model.latent;
  return matmul(own_tokens(tokens), model.hidden, query_rank + kv_rank + rope_dim, on_.fp8) +
         matmul(tokens, query_rank > 0 ? query_rank : model.hidden, queries, on_.fp8) +
         matmul(tokens, kv_rank, kv_width() - heads * rope_dim, on_.fp8) + out;
}

double Kernels::attention(const Batch& batch) const {
  const Model& model = on_.model;
  const double heads = 1.0 * model.heads / on_.grid.tp;
  const double scores = batch.tokens() * batch.keys * heads;
  const double head_width = model.head_dim + model.value_dim();
  const double fused_rate = on_.node.flops * on_.efficiency.attention;
  if (batch.is_decoding) {
    // Latent attention decodes in the space of its cache.
    const double width = model.latent ? cache_width() + model.latent->kv_rank : head_width;
    return 2 * scores * width / fused_rate +
           stream(batch.sequences * batch.keys * cache_width() * kActivationSize);
  }
  const double bytes = kActivationSize * (batch.tokens() * heads * head_width +
                                          batch.sequences * batch.keys * kv_width());
  if (on_.software.fused_attention) {
    return scores * head_width / fused_rate + stream(bytes, on_.grid.cp);
  }
  return 2 * scores * head_width / (on_.node.flops * on_.efficiency.matmul) + stream(bytes, 2);
}

}  // namespace sennit::training
