#include "training/layer_shape.h"

#include <algorithm>
#include <cmath>

namespace sennit::training {
namespace {

// These are the bytes that a kernel moves for each 16-bit element.
constexpr double kReadOrWrite = 2;
constexpr double kReadAndWrite = 4;
constexpr double kTwoReadsAndWrite = 6;

/// Scans work on chunks of this many tokens: within a chunk as attention does, and between chunks
/// through the state.
constexpr double kScanChunk = 64;

/// Returns the mean of min(t, limit), for t spread evenly from 0 to `end`.
double mean_of_capped(double end, double limit) {
  return end <= limit ? end / 2 : limit - limit * limit / (2 * end);
}

/// Returns the keys that a sequence offers beside its window, before an indexer picks among them.
double distant_keys(const Reach& reach, double sequence) {
  if (reach.compression > 0) return sequence / reach.compression;
  if (reach.stride > 0) return std::max(0.0, sequence - reach.window) / reach.stride;
  return reach.top_keys == 0 && (reach.window > 0 || reach.chunk > 0) ? 0 : sequence;
}

double near_keys(const Reach& reach, double sequence) {
  return std::min<double>(sequence, std::max(reach.window, reach.chunk));
}

/// Returns one rank's share of heads that are copied when there are fewer than ranks.
double copied_heads(int heads, int tp) { return std::ceil(1.0 * heads / tp); }

void add_attention_projections(MixerShape& mixer, const Attention& attention, double hidden,
                               int tp) {
  const AttentionShape& shape = *mixer.attention;
  const double queries = shape.heads * shape.head_dim;
  const double outputs = shape.heads * shape.value_dim;
  double split = 0;  // The columns that are projected from the input for this rank's heads.
  double whole = attention.query_rank;
  if (attention.query_rank > 0) {
    mixer.projections.push_back({1.0 * attention.query_rank, queries});
  } else {
    split += queries;
  }
  if (const std::optional<LatentAttention>& latent = attention.latent) {
    whole += latent->kv_rank + latent->rope_dim;
    mixer.projections.push_back(
        {1.0 * latent->kv_rank, shape.kv_width() - shape.kv_heads * latent->rope_dim});
  } else if (attention.keys_and_values == KeysAndValues::kSeparate) {
    split += shape.kv_width();
  } else if (attention.keys_and_values == KeysAndValues::kSame) {
    split += shape.kv_heads * shape.head_dim;
  }
  if (attention.gate != OutputGate::kNone) {
    split += attention.gate == OutputGate::kHead ? shape.heads : outputs;
    mixer.elementwise_bytes_per_token += kTwoReadsAndWrite * outputs;
    mixer.saved_elements_per_token += outputs * (attention.gate == OutputGate::kHead ? 1 : 2);
    ++mixer.kernels;
  }
  if (whole > 0) mixer.projections.push_back({hidden, whole, true});
  if (split > 0) mixer.projections.push_back({hidden, split});
  if (attention.output_rank == 0) return mixer.projections.push_back({outputs, hidden});
  const double ranks = 1.0 * attention.output_groups * attention.output_rank / tp;
  mixer.projections.push_back({outputs * tp / attention.output_groups, ranks});
  mixer.projections.push_back({ranks, hidden});
  mixer.saved_elements_per_token += ranks;
}

/// A compressor projects each token to a key and a gate, and pools them. As in DeepSeek-V4, the
/// pools overlap by half in a layer with an indexer, which doubles both.
void add_compressor(MixerShape& mixer, const Reach& reach, double hidden, double width, int tp) {
  const double columns = (reach.top_keys > 0 ? 4 : 2) * width;
  mixer.projections.push_back({hidden, columns, true});
  mixer.elementwise_bytes_per_token += kReadOrWrite * columns / tp;
  mixer.saved_elements_per_token += columns / tp;
  mixer.kernels += 2;
}

/// An indexer scores every distant key with a few narrow heads, which share one key.
void add_indexer(MixerShape& mixer, const Attention& attention, double hidden, int tp,
                 double sequence) {
  const Reach& reach = attention.reach;
  const double queries = 1.0 * attention.index_heads * attention.index_dim;
  const double keys = distant_keys(reach, sequence);
  mixer.projections.push_back(
      {attention.query_rank > 0 ? attention.query_rank : hidden, queries, true});
  if (reach.compression > 0) add_compressor(mixer, reach, hidden, attention.index_dim, tp);
  const double own_key = reach.compression > 0 ? 0 : attention.index_dim;
  mixer.projections.push_back({hidden, own_key + attention.index_heads, true});
  // The ranks divide the queries. A causal query sees half the keys on average, and its scores are
  // written and then read for the top-k.
  mixer.other_flops_per_token += 2 * queries * (keys / 2) / tp;
  mixer.elementwise_bytes_per_token += kReadAndWrite * (queries + keys / 2) / tp;
  mixer.kernels += 3;
  mixer.saved_elements_per_token += queries / tp;
  mixer.context_elements_per_token += attention.index_dim * keys / sequence;
  mixer.cache_elements += attention.index_dim * keys;
  mixer.decode_elements += attention.index_dim * keys;
  mixer.decode_flops += 2 * queries * keys / tp;
}

void add_softmax_attention(MixerShape& mixer, const Attention& attention, double hidden, int tp,
                           double sequence) {
  const Reach& reach = attention.reach;
  mixer.attention = {1.0 * attention.heads / tp, copied_heads(attention.kv_heads, tp),
                     1.0 * attention.head_dim, 1.0 * attention.value_dim, reach};
  const AttentionShape& shape = *mixer.attention;
  add_attention_projections(mixer, attention, hidden, tp);
  const double head_width = shape.head_dim + shape.value_dim;
  const double key_width = shape.kv_heads * shape.head_dim;
  const double own_width =
      attention.keys_and_values == KeysAndValues::kSame ? key_width : shape.kv_width();
  const bool is_reused = attention.keys_and_values == KeysAndValues::kReused;
  mixer.elementwise_bytes_per_token += kReadAndWrite * shape.heads * shape.head_dim;  // RoPE.
  ++mixer.kernels;
  mixer.saved_elements_per_token += shape.heads * head_width + (is_reused ? 0 : own_width);
  mixer.context_elements_per_token += own_width;

  // Latent attention caches its low-rank vectors, and decodes directly on them.
  const std::optional<LatentAttention>& latent = attention.latent;
  const double cache_width = latent ? latent->kv_rank + latent->rope_dim : own_width;
  const bool forgets = reach.stride == 0 && (reach.compression > 0 || reach.top_keys == 0);
  const double cached =
      forgets ? near_keys(reach, sequence) + distant_keys(reach, sequence) : sequence;
  const double read = shape.most_keys(sequence);
  if (!is_reused) mixer.cache_elements += cached * cache_width;
  mixer.decode_elements += read * cache_width;
  mixer.decode_flops +=
      2 * read * shape.heads * (latent ? cache_width + latent->kv_rank : head_width);

  if (reach.compression > 0) {
    add_compressor(mixer, reach, hidden, 1.0 * attention.kv_heads * attention.head_dim, tp);
  }
  if (attention.index_heads > 0) add_indexer(mixer, attention, hidden, tp, sequence);
}

void add_recurrence(MixerShape& mixer, const Recurrence& recurrence, double hidden, int tp) {
  using enum Recurrence::Kind;
  const Recurrence::Kind kind = recurrence.kind;
  const double heads = 1.0 * recurrence.heads / tp;
  const double values = heads * recurrence.head_dim;
  // In Mamba, all channels share one B and one C.
  const double keys = (kind == kMamba ? 1 : copied_heads(recurrence.groups, tp)) * recurrence.state;
  const double state = values * recurrence.state;
  const double rank = recurrence.rank;

  // Each kind projects values and an output gate. Most add queries, keys and a decay for each head.
  double inputs = 2 * values + 2 * keys;
  double convolved = values + 2 * keys;
  if (kind == kMamba2) inputs += heads;
  if (kind == kDelta && rank == 0) inputs += 2 * heads;
  if (kind == kDelta && rank > 0) {
    inputs += heads - values;
    mixer.projections.insert(mixer.projections.end(),
                             {{hidden, 2 * rank, true}, {rank, values}, {rank, values}});
  }
  if (kind == kMamba || kind == kConvolution) {
    inputs = (kind == kMamba ? 2 : 3) * values;
    convolved = values;
  }
  if (kind == kMamba) {
    mixer.projections.insert(mixer.projections.end(),
                             {{values, rank + 2.0 * recurrence.state}, {rank, values}});
  }
  mixer.projections.insert(mixer.projections.end(), {{hidden, inputs}, {values, hidden}});
  if (recurrence.taps == 0) convolved = 0;

  // A token is written to the state and read from it. The delta rule first reads the old value.
  const double step_flops = (kind == kDelta ? 6 : 4) * state + 2.0 * recurrence.taps * convolved;
  mixer.other_flops_per_token += step_flops;
  mixer.elementwise_bytes_per_token += kReadAndWrite * convolved + kTwoReadsAndWrite * values;
  mixer.kernels += recurrence.taps > 0 ? 2 : 1;
  if (kind != kConvolution) {
    mixer.elementwise_bytes_per_token += kReadAndWrite * (keys + values);
    ++mixer.kernels;
  }
  if (kind != kConvolution && kind != kMamba) {
    // The delta rule also solves a triangular system in each chunk. Each chunk's state is stored.
    mixer.other_flops_per_token += (kind == kDelta ? 4 : 2) * kScanChunk * (keys + values);
    mixer.elementwise_bytes_per_token += kReadAndWrite * state / kScanChunk;
    mixer.kernels += 4;
  }
  mixer.saved_elements_per_token += inputs + convolved + 2 * values;
  const double carried = state + std::max(0, recurrence.taps - 1) * convolved;
  mixer.state_elements += carried;
  mixer.cache_elements += carried;
  mixer.decode_elements += 2 * carried;
  mixer.decode_flops += step_flops;
}

/// Around each block, hyper-connections weigh the streams into one input, and mix the output back.
void add_hyper_connections(MixerShape& mixer, const Model& model, int blocks, int tp) {
  const double width = 1.0 * model.streams * model.hidden;
  mixer.projections.insert(mixer.projections.end(), blocks,
                           {width, model.streams * (model.streams + 2.0), true});
  mixer.elementwise_bytes_per_token += blocks * kTwoReadsAndWrite * width / tp;
  mixer.saved_elements_per_token += blocks * width / tp;
  mixer.kernels += 3 * blocks;
}

/// As in Gemma 4, a layer's own embedding is added to a projection of the model's input, gated by
/// the layer's output, and projected back.
void add_layer_embedding(MixerShape& mixer, const Model& model, int tp) {
  const double hidden = model.hidden;
  const double width = model.layer_embedding;
  mixer.projections.insert(mixer.projections.end(),
                           {{hidden, width, true}, {hidden, width, true}, {width, hidden, true}});
  mixer.elementwise_bytes_per_token += kTwoReadsAndWrite * (2 * width + hidden) / tp;
  mixer.saved_elements_per_token += (3 * width + hidden) / tp;
  mixer.kernels += 3;
}

}  // namespace

double AttentionShape::mean_keys(double sequence) const {
  if (reach.chunk > 0) {
    const double rest = std::fmod(sequence, reach.chunk);
    return ((sequence - rest) * reach.chunk + rest * rest) / (2 * sequence);
  }
  const double distant = distant_keys(reach, sequence);
  double mean = mean_of_capped(distant, reach.top_keys > 0 ? reach.top_keys : distant);
  // Strided keys begin only once the window is full.
  if (reach.stride > 0) mean *= 1 - near_keys(reach, sequence) / sequence;
  return mean + mean_of_capped(sequence, reach.window);
}

double AttentionShape::most_keys(double sequence) const {
  const double distant = distant_keys(reach, sequence);
  return near_keys(reach, sequence) +
         (reach.top_keys > 0 ? std::min<double>(distant, reach.top_keys) : distant);
}

LayerShape layer_shape(const Model& model, int layer, int tp, double sequence) {
  const Layer& kind = model.kinds[model.kind_of(layer)];
  const double hidden = model.hidden;
  LayerShape shape;
  if (kind.ffn > 0) shape.mlp = {1.0 * kind.ffn, model.gated};
  if (kind.has_experts) {
    const Experts& experts = *model.experts;
    const double latent = experts.latent;
    shape.experts = {experts.count, experts.top_k, {1.0 * experts.ffn, model.gated}, hidden};
    if (latent > 0) {
      shape.experts->token_width = latent;
      shape.experts->projections = {{hidden, latent, true}, {latent, hidden, true}};
    }
  }
  if (!kind.attention && !kind.recurrence) return shape;
  MixerShape& mixer = shape.mixer.emplace();
  if (kind.attention) add_softmax_attention(mixer, *kind.attention, hidden, tp, sequence);
  if (kind.recurrence) add_recurrence(mixer, *kind.recurrence, hidden, tp);
  if (model.streams > 1) add_hyper_connections(mixer, model, shape.blocks(), tp);
  if (model.layer_embedding > 0) add_layer_embedding(mixer, model, tp);
  return shape;
}

}  // namespace sennit::training
