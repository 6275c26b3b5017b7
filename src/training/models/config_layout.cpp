#include "training/models/config_layout.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training {
namespace {

struct NamedType {
  std::string_view names;  // A single letter is one of Nemotron-H's pattern.
  LayerType type;
};

constexpr auto kNamedTypes = std::to_array<NamedType>({
    {"full_attention attention global *", LayerType::kFull},
    {"sliding_attention local", LayerType::kSliding},
    {"chunked_attention", LayerType::kChunked},
    {"indexed_attention deepseek_sparse_attention minimax_m3_sparse", LayerType::kIndexed},
    {"heavily_compressed_attention", LayerType::kCompressed},
    {"compressed_sparse_attention", LayerType::kCompressedIndexed},
    {"linear_attention mamba conv m", LayerType::kRecurrent},
    {"hybrid", LayerType::kFullAndRecurrent},
    {"mlp -", LayerType::kMlp},
    {"moe e", LayerType::kExperts},
});

/// DeepSeek-V4 gives an indexer to the layers with this compression.
constexpr int kIndexedCompression = 4;

LayerType type_named(const ConfigKeys& keys, std::string_view name) {
  for (const auto& [names, type] : kNamedTypes) {
    if (std::ranges::count(split_words(names), name) == 0) continue;
    // These words stand for another mixer in each family that uses them.
    const bool is_recurrent = type == LayerType::kRecurrent || type == LayerType::kFullAndRecurrent;
    if (is_recurrent && !keys.family().recurrence) break;
    return type;
  }
  keys.refuse(fmt::format(
      R"(has a layer of type "{}", which is not known for this model_type; give the model's )"
      "dimensions as a table",
      name));
}

}  // namespace

LayerLayout::LayerLayout(ConfigKeys& keys, bool has_experts)
    : keys_(keys), letters_(keys.word({"hybrid_override_pattern"})), has_experts_(has_experts) {
  const Synonyms counts = {"num_hidden_layers", "n_layer", "n_layers", "num_layers"};
  const int listed = keys.length({"layers_block_type", "hybrid_override_pattern"});
  const bool is_counted = keys.has(counts) || listed == 0 || listed > kMaxLayers;
  layers_ = is_counted ? keys.count(counts, {}, 1, kMaxLayers) : listed;
  if (!letters_.empty() && std::ssize(letters_) != layers_) {
    keys.refuse(fmt::format("hybrid_override_pattern has {} for {}; give each layer one",
                            format_count(std::ssize(letters_), "letter"),
                            format_count(layers_, "layer")));
  }
  if (keys.family().recurrence) {
    full_layers_ = keys.layer_set({"attn_layer_indices", "full_attn_idxs"}, layers_);
    if (!full_layers_) {
      full_layers_ = keys.layer_set({"linear_attn_config.full_attn_layers"}, layers_, 1);
    }
  }
  expert_layers_ = keys.layer_set({"moe_layers", "moe_layers_enum"}, layers_);
  dense_layers_ = keys.layer_set({"mlp_only_layers"}, layers_);
}

LayerType LayerLayout::type_of(int layer) const {
  const LayerType usual = keys_.family().usual_layer;
  const std::string name = keys_.word({"layer_types", "layers_block_type", "attention_layers"});
  if (!name.empty()) return type_named(keys_, name);
  if (!letters_.empty()) return type_named(keys_, letters_.substr(layer, 1));
  if (usual == LayerType::kCompressed) {
    const int ratio = keys_.count({"compress_ratios"}, {}, 0);
    if (ratio == 0) return LayerType::kSliding;
    return ratio == kIndexedCompression ? LayerType::kCompressedIndexed : usual;
  }
  if (usual == LayerType::kMlp) {
    keys_.refuse("has neither hybrid_override_pattern nor layers_block_type; add one");
  }
  return usual == LayerType::kFull || has_full_attention(layer) ? LayerType::kFull : usual;
}

bool LayerLayout::has_full_attention(int layer) const {
  if (full_layers_) return (*full_layers_)[layer];
  if (keys_.has({"attn_type_list"})) return keys_.count({"attn_type_list"}, {}, 0, 1) == 1;
  const Synonyms zero_is_full = {"hybrid_layer_pattern", "no_rope_layers",
                                 "sparse_attention_config.sparse_attention_freq"};
  if (keys_.has(zero_is_full)) return keys_.count(zero_is_full, {}, 0, 1) == 0;

  // EXAONE writes its period as letters, such as "LLLG".
  const Synonyms periods = {"full_attention_interval", "sliding_window_pattern",
                            "_sliding_window_pattern", "global_attn_every_n_layers",
                            "attn_layer_period",       "dense_attention_every_n_layers",
                            "no_rope_layer_interval"};
  if (const std::string letters = keys_.word(periods);
      !letters.empty() && letters.find_first_not_of("lg") == letters.npos) {
    return letters[layer % letters.size()] == 'g';
  }
  if (const int period = keys_.count(periods, 0, 0); period > 0) {
    return layer % period == keys_.count({"attn_layer_offset"}, period - 1, 0, period - 1);
  }
  return keys_.family().usual_layer == LayerType::kSliding &&
         layer < keys_.count({"max_window_layers"}, 0, 0);
}

bool LayerLayout::has_experts(int layer) const {
  if (!has_experts_) return false;
  if (const std::string name = keys_.word({"mlp_layer_types"}); !name.empty()) {
    if (name == "dense") return false;
    if (name == "sparse" || name == "moe" || name == "hash_moe") return true;
    keys_.refuse(fmt::format(R"(mlp_layer_types has "{}"; write "dense" or "sparse")", name));
  }
  if (expert_layers_) return (*expert_layers_)[layer];
  // `moe_layer_freq` is either a list with a 0 or a 1 for each layer, or a period.
  if (keys_.has_list({"moe_layer_freq"})) return keys_.count({"moe_layer_freq"}, {}, 0, 1) == 1;
  const int first = keys_.count({"first_k_dense_replace", "num_dense_layers",
                                 "moe_layer_start_index", "moe_layer_num_skipped"},
                                0, 0);
  const int last = keys_.count({"moe_layer_end_index"}, -1, -1);
  const int period = keys_.count({"moe_layer_freq", "expert_layer_period"}, 1);
  const int offset = keys_.count({"expert_layer_offset"}, 0, 0, period - 1);
  const int step =
      keys_.count({"decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"}, 1);
  return layer >= first && (last < 0 || layer <= last) && layer % period == offset &&
         (layer + 1) % step == 0 && !(dense_layers_ && (*dense_layers_)[layer]);
}

}  // namespace sennit::training
