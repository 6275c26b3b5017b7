#include "training/models/config_mixers.h"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

namespace sennit::training {
namespace {

int attention_heads(ConfigKeys& keys) {
  const int heads =
      keys.count({"num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"});
  return keys.count({"num_attention_heads_per_layer"}, heads);
}

int key_value_heads(ConfigKeys& keys, int heads) {
  const int stated =
      keys.count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "num_attention_groups",
                  "multi_query_group_num", "attn_config.kv_n_heads"},
                 heads);
  if (!keys.flag({"multi_query_attention"}, true)) return heads;
  // Falcon's larger models say multi_query, and yet have several key-value heads.
  const bool is_single = keys.flag({"multi_query"}) && !keys.flag({"new_decoder_architecture"});
  return is_single || keys.word({"attn_config.attn_type"}) == "multiquery_attention" ? 1 : stated;
}

int head_width(ConfigKeys& keys, int hidden, int heads) {
  const Synonyms widths = {"head_dim", "attention_head_dim", "kv_channels"};
  if (!keys.has(widths) && hidden % heads != 0) {
    keys.refuse(
        fmt::format("has {} attention heads, which do not divide hidden_size = {}; add head_dim",
                    heads, hidden));
  }
  return keys.count(widths, hidden / heads);
}

void read_latent_heads(ConfigKeys& keys, int hidden, Attention& attention) {
  attention.latent = {keys.count({"kv_lora_rank"}), keys.count({"qk_rope_head_dim"}, {}, 0)};
  attention.kv_heads = attention.heads;
  attention.head_dim = keys.count({"qk_nope_head_dim"}) + attention.latent->rope_dim;
  attention.value_dim = keys.count({"v_head_dim"}, std::max(1, hidden / attention.heads));
  keys.ignore({"head_dim", "qk_head_dim"});  // These only repeat the others.
}

/// Some families give their sliding layers other heads, and Gemma 4 gives its full ones others.
void read_plain_heads(ConfigKeys& keys, bool is_sliding, int hidden, Attention& attention) {
  attention.head_dim = head_width(keys, hidden, attention.heads);
  int value_dim = keys.count({"v_head_dim"}, 0, 0);
  const bool is_shared = keys.flag({"attention_k_eq_v"});
  if (is_shared && (!is_sliding || keys.family().usual_layer != LayerType::kSliding)) {
    attention.keys_and_values = KeysAndValues::kSame;
  }
  if (is_sliding) {
    attention.heads = keys.count({"swa_num_attention_heads", "num_sliding_attention_heads",
                                  "attention_other_setting.num_attention_heads"},
                                 attention.heads);
    attention.kv_heads = keys.count({"swa_num_key_value_heads"}, attention.kv_heads);
    attention.head_dim = keys.count({"swa_head_dim"}, attention.head_dim);
    value_dim = keys.count({"swa_v_head_dim"}, value_dim);
  } else if (!keys.has({"per_layer_config"})) {
    attention.head_dim = keys.count({"global_head_dim"}, attention.head_dim);
    if (is_shared) {
      attention.kv_heads = keys.count({"num_global_key_value_heads"}, attention.kv_heads);
    }
  }
  attention.value_dim = value_dim > 0 ? value_dim : attention.head_dim;
  if (attention.heads % attention.kv_heads != 0) {
    keys.refuse(fmt::format("num_key_value_heads = {} must divide the {} attention heads",
                            attention.kv_heads, attention.heads));
  }
}

OutputGate output_gate(ConfigKeys& keys) {
  if (keys.flag({"attn_output_gate", "attention_output_gate", "mla_use_output_gate"})) {
    return OutputGate::kElement;
  }
  const std::string gating = keys.word({"gating", "use_head_wise_attn_gate"});
  if (gating == "true" || gating == "per-head") return OutputGate::kHead;
  return gating.empty() || gating == "false" ? OutputGate::kNone : OutputGate::kElement;
}

/// GLM's later models run an indexer in only some layers, and the next ones use what it picked.
bool has_own_indexer(ConfigKeys& keys, int layer) {
  if (keys.has({"indexer_types"})) return keys.word({"indexer_types"}) != "shared";
  if (const std::string pattern = keys.word({"index_topk_pattern"}); !pattern.empty()) {
    return pattern[keys.has_list({"index_topk_pattern"}) ? 0 : layer % pattern.size()] != 's';
  }
  const int skipped = keys.count({"index_skip_topk_offset"}, 2, 0);
  return std::max(layer - skipped + 1, 0) % keys.count({"index_topk_freq"}, 1) == 0;
}

void read_indexer(ConfigKeys& keys, int layer, Attention& attention) {
  const Synonyms blocks = {"index_topk_blocks", "sparse_attention_config.sparse_topk_blocks"};
  attention.reach.top_keys =
      keys.has(blocks)
          ? derived_width(
                keys, "index_topk_blocks",
                1.0 * keys.count(blocks) *
                    keys.count({"index_block_size", "sparse_attention_config.sparse_block_size"}))
          : keys.count({"index_topk"});
  if (!has_own_indexer(keys, layer)) return;
  attention.index_heads =
      keys.count({"index_n_heads", "sparse_attention_config.sparse_num_index_heads"});
  attention.index_dim = keys.count({"index_head_dim", "sparse_attention_config.sparse_index_dim"});
}

Reach reach_of(ConfigKeys& keys, LayerType type) {
  const auto window = [&] {
    const int width = keys.count({"sliding_window", "sliding_window_size", "window_size"}, 0, -1,
                                 std::numeric_limits<int>::max());
    return keys.flag({"use_sliding_window"}, true) ? std::clamp(width, 0, kMaxDimension) : 0;
  };
  switch (type) {
    case LayerType::kSliding:
      return {.window = window()};
    case LayerType::kChunked:
      return {.chunk = keys.count({"attention_chunk_size"}, 0)};
    case LayerType::kStrided:
      return {.window = derived_width(keys, "blocksparse_num_local_blocks",
                                      1.0 * keys.count({"blocksparse_num_local_blocks"}, 16) *
                                          keys.count({"blocksparse_block_size"}, 64)),
              .stride = keys.count({"blocksparse_vert_stride"}, 8)};
    case LayerType::kCompressed:
      return {.window = window(),
              .compression = keys.count(
                  {"compress_ratios", "compress_rates.heavily_compressed_attention"}, 128)};
    case LayerType::kCompressedIndexed:
      return {.window = window(),
              .compression =
                  keys.count({"compress_ratios", "compress_rates.compressed_sparse_attention"}, 4)};
    default:
      return {};
  }
}

Recurrence read_delta_attention(ConfigKeys& keys) {
  Recurrence mixer{Recurrence::Kind::kDelta};
  // Kimi has one count and one width for keys and values alike.
  mixer.heads =
      keys.count({"linear_num_value_heads", "linear_attn_config.num_heads", "linear_num_heads"});
  mixer.head_dim =
      keys.count({"linear_value_head_dim", "linear_attn_config.head_dim", "linear_head_dim"});
  mixer.groups =
      keys.count({"linear_num_key_heads", "linear_attn_config.num_heads", "linear_num_heads"});
  mixer.state =
      keys.count({"linear_key_head_dim", "linear_attn_config.head_dim", "linear_head_dim"});
  mixer.taps =
      keys.count({"linear_conv_kernel_dim", "linear_attn_config.short_conv_kernel_size"}, 4);
  if (!keys.flag({"linear_attn_config.use_full_rank_gate"}, true)) mixer.rank = mixer.head_dim;
  return mixer;
}

Recurrence read_state_space(ConfigKeys& keys, Recurrence::Kind kind, int hidden) {
  Recurrence mixer{kind};
  mixer.state = keys.count({"mamba_d_state", "ssm_state_size", "state_size"});
  mixer.taps = keys.count({"mamba_d_conv", "conv_kernel"}, 4);
  const int inner = keys.count(
      {"mamba_d_ssm"},
      derived_width(keys, "expand", keys.number({"mamba_expand", "expand"}, 2) * hidden));
  if (kind == Recurrence::Kind::kMamba) {
    // Each channel has its own state, so it counts as a head.
    mixer.heads = keys.family().mixers_have_mlps ? inner : keys.count({"intermediate_size"}, inner);
    mixer.groups = mixer.heads;
    mixer.head_dim = 1;
    mixer.rank = keys.count({"mamba_dt_rank", "time_step_rank"}, (hidden + 15) / 16);
    return mixer;
  }
  mixer.heads = keys.count({"mamba_num_heads", "mamba_n_heads", "num_heads"});
  mixer.head_dim = keys.count({"mamba_head_dim", "mamba_d_head"}, std::max(1, inner / mixer.heads));
  mixer.groups = keys.count({"mamba_n_groups", "n_groups"}, 1);
  return mixer;
}

}  // namespace

int derived_width(const ConfigKeys& keys, std::string_view key, double width) {
  if (width < 1 || width > kMaxDimension) {
    keys.refuse(fmt::format("{} makes a width of {:g}, which must be from 1 to {}", key, width,
                            kMaxDimension));
  }
  return static_cast<int>(width);
}

Attention read_config_attention(ConfigKeys& keys, LayerType type, int hidden, int layer) {
  Attention attention{.heads = attention_heads(keys), .reach = reach_of(keys, type)};
  attention.kv_heads = key_value_heads(keys, attention.heads);
  const bool may_be_latent = keys.flag({"use_mla"}, true);
  if (may_be_latent && keys.has({"kv_lora_rank"})) {
    read_latent_heads(keys, hidden, attention);
  } else {
    read_plain_heads(keys, type == LayerType::kSliding, hidden, attention);
  }
  if (may_be_latent) attention.query_rank = keys.count({"q_lora_rank", "share_q_dim"}, 0, 0);
  attention.output_rank = keys.count({"o_lora_rank"}, 0, 0);
  if (attention.output_rank > 0) attention.output_groups = keys.count({"o_groups"}, 1);
  attention.gate = output_gate(keys);
  if (type == LayerType::kIndexed || type == LayerType::kCompressedIndexed) {
    read_indexer(keys, layer, attention);
  }
  return attention;
}

Recurrence read_config_recurrence(ConfigKeys& keys, int hidden) {
  const Recurrence::Kind kind = *keys.family().recurrence;
  if (kind == Recurrence::Kind::kDelta) return read_delta_attention(keys);
  if (kind == Recurrence::Kind::kConvolution) {
    return {kind, hidden, 1, hidden, 0, keys.count({"conv_L_cache"}, 3)};
  }
  if (kind != Recurrence::Kind::kLinear) return read_state_space(keys, kind, hidden);
  const int heads = attention_heads(keys);
  const int width = head_width(keys, hidden, heads);
  return {kind, heads, width, heads, width};
}

}  // namespace sennit::training
