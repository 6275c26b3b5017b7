#include "training/config_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training {
namespace {

/// The names that model families give to one setting. Messages use the first.
using Synonyms = std::initializer_list<std::string_view>;

// These lists give the defaults for files that omit the activation or `tie_word_embeddings`.
constexpr auto kUngatedFamilies = std::to_array<std::string_view>(
    {"bloom", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "mpt", "nemotron", "opt"});
constexpr auto kTiedFamilies =
    std::to_array<std::string_view>({"bloom", "cohere", "falcon", "gemma", "gemma2", "gemma3_text",
                                     "gpt2", "gpt_bigcode", "mpt", "opt", "starcoder2"});

class ConfigKeys {
 public:
  explicit ConfigKeys(const Value& root) : root_(root), text_(root.find("text_config")) {}

  /// Returns null if every synonym is missing or null.
  [[nodiscard]] const Value* find(Synonyms keys) const { return look_up(keys).second; }

  [[nodiscard]] int count(Synonyms keys, std::optional<int> fallback = {}, int min = 1,
                          int max = kMaxDimension) const {
    const auto [key, value] = look_up(keys);
    if (value == nullptr) {
      if (fallback) return *fallback;
      refuse(fmt::format("has no {}; add it, or give the model's dimensions as a table", key));
    }
    double number = value->as<double>() != nullptr ? *value->as<double>() : -1;
    if (const auto* whole = value->as<std::int64_t>()) number = static_cast<double>(*whole);
    if (number < min || number > max || number != std::floor(number)) {
      refuse(fmt::format("{} = {} must be a whole number from {} to {}{}", key, value->brief(), min,
                         max, value->as<std::string>() != nullptr ? ", without quotes" : ""));
    }
    return static_cast<int>(number);
  }

  [[nodiscard]] bool flag(std::string_view key, bool fallback) const {
    const Value* value = find({key});
    if (value == nullptr) return fallback;
    if (value->as<bool>() == nullptr) {
      refuse(fmt::format("{} = {} must be true or false", key, value->brief()));
    }
    return *value->as<bool>();
  }

  [[nodiscard]] std::string word(Synonyms keys) const {
    const Value* value = find(keys);
    if (value == nullptr || value->as<std::string>() == nullptr) return {};
    return lower_case(trim(*value->as<std::string>()));
  }

  /// Finds any key ending in "experts" whose value exceeds 1. Returns empty if there is none.
  [[nodiscard]] std::string_view any_count_of_experts() const {
    const auto* table = (text_ != nullptr ? text_ : &root_)->as<Value::Table>();
    if (table == nullptr) return {};
    for (const auto& [key, value] : *table) {
      const auto* whole = value.as<std::int64_t>();
      if (key.ends_with("experts") && whole != nullptr && *whole > 1) return key;
    }
    return {};
  }

  /// Returns an empty span unless the key holds a list.
  [[nodiscard]] std::span<const Value> list(std::string_view key) const {
    const Value* value = find({key});
    if (value == nullptr || value->as<Value::Array>() == nullptr) return {};
    return *value->as<Value::Array>();
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(root_.location(), problem);
  }

 private:
  [[nodiscard]] std::pair<std::string_view, const Value*> look_up(Synonyms keys) const {
    for (const Value* table : {text_, &root_}) {
      for (const std::string_view key : keys) {
        const Value* value = table != nullptr ? table->find(key) : nullptr;
        if (value == nullptr) continue;
        const auto* text = value->as<std::string>();
        if (text == nullptr || !text->empty()) return {key, value};
      }
    }
    return {*keys.begin(), nullptr};
  }

  const Value& root_;
  const Value* text_;  // A multimodal file keeps its language model in this table.
};

bool is_among(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_gated(const ConfigKeys& keys, std::string_view family) {
  const std::string activation =
      keys.word({"hidden_act", "hidden_activation", "activation_function", "activation"});
  if (activation.empty()) return !is_among(family, kUngatedFamilies);
  return family.starts_with("gemma") || activation == "silu" || activation == "swish" ||
         activation.ends_with("glu");
}

Attention read_attention(const ConfigKeys& keys, int hidden) {
  Attention attention{.heads = keys.count({"num_attention_heads", "n_head", "n_heads"})};
  attention.kv_heads = keys.count({"num_key_value_heads", "num_kv_heads"},
                                  keys.flag("multi_query", false) ? 1 : attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    keys.refuse(fmt::format("num_key_value_heads = {} must divide the {} attention heads",
                            attention.kv_heads, attention.heads));
  }
  if (keys.find({"kv_lora_rank"}) != nullptr) {
    attention.query_rank = keys.count({"q_lora_rank"}, 0, 0);
    attention.latent = {keys.count({"kv_lora_rank"}), keys.count({"qk_rope_head_dim"}, {}, 0)};
    attention.value_dim = keys.count({"v_head_dim"});
    attention.head_dim = keys.count({"qk_nope_head_dim"}) + attention.latent->rope_dim;
    attention.kv_heads = attention.heads;
    return attention;
  }
  if (keys.find({"head_dim", "kv_channels"}) == nullptr && hidden % attention.heads != 0) {
    keys.refuse(
        fmt::format("has {} attention heads, which do not divide hidden_size = {}; add "
                    "head_dim",
                    attention.heads, hidden));
  }
  attention.head_dim = keys.count({"head_dim", "kv_channels"}, hidden / attention.heads);
  attention.value_dim = attention.head_dim;
  return attention;
}

std::vector<int> dense_layers_of(const ConfigKeys& keys, int layers) {
  const int first_sparse = keys.count({"first_k_dense_replace"}, 0, 0);
  const int step = keys.count({"decoder_sparse_step", "interleave_moe_layer_step"}, 1);
  // `moe_layer_freq` is either a spacing, or a list with a 0 or a 1 for each layer.
  const std::span<const Value> pattern = keys.list("moe_layer_freq");
  const int spacing = pattern.empty() ? keys.count({"moe_layer_freq"}, 1) : 1;
  const std::span<const Value> listed = keys.list("mlp_only_layers");
  std::vector<int> dense;
  for (int layer = 0; layer < layers; ++layer) {
    const auto is_this = [&](const Value& item) { return item.brief() == std::to_string(layer); };
    if (layer < first_sparse || (layer + 1) % step != 0 || layer % spacing != 0 ||
        (layer < std::ssize(pattern) && pattern[layer].brief() == "0") ||
        std::ranges::any_of(listed, is_this)) {
      dense.push_back(layer);
    }
  }
  return dense;
}

void read_mlp(const ConfigKeys& keys, std::string_view family, Model& model,
              std::vector<Layer>& stack) {
  const Synonyms count_keys = {"num_local_experts", "num_experts", "n_routed_experts"};
  if (const std::string_view other = keys.any_count_of_experts();
      !other.empty() && keys.find(count_keys) == nullptr) {
    keys.refuse(
        fmt::format("has {}, which is not read; add num_experts and num_experts_per_tok, or give "
                    "the model's dimensions as a table",
                    other));
  }
  const int count = keys.count(count_keys, 0, 0);
  const int expert_ffn = count > 1 ? keys.count({"moe_intermediate_size"}, 0) : 0;
  std::optional<int> default_ffn;
  if (!model.gated) default_ffn = 4 * model.hidden;
  if (expert_ffn > 0) default_ffn = expert_ffn;
  const int ffn =
      keys.count({"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"}, default_ffn);
  for (Layer& layer : stack) layer.ffn = ffn;
  if (count <= 1) return;

  Experts experts{.count = count,
                  .top_k = keys.count({"num_experts_per_tok", "experts_per_token"}, {}, 1, count),
                  .ffn = expert_ffn > 0 ? expert_ffn : ffn};
  const int shared = keys.count({"n_shared_experts", "num_shared_experts"},
                                family.starts_with("llama4") ? 1 : 0, 0, 64);
  const int shared_ffn = keys.count({"shared_expert_intermediate_size"}, shared * experts.ffn, 0);
  if (const int limit = keys.count({"topk_group"}, 0, 0); limit < keys.count({"n_group"}, 0, 0)) {
    experts.top_groups = limit;
  }
  for (Layer& layer : stack) layer = {layer.attention, {}, shared_ffn, true};
  for (const int dense : dense_layers_of(keys, model.layers)) {
    stack[dense] = {stack[dense].attention, {}, keys.count({"intermediate_size_mlp"}, ffn)};
  }
  model.experts = experts;
}

/// Returns the key that selects sliding-window, chunked or linear attention, if there is one.
std::string_view partial_attention(const ConfigKeys& keys) {
  const std::span<const Value> types = keys.list("layer_types");
  if (!types.empty()) {
    const auto is_full = [](const Value& type) { return type.brief() == "\"full_attention\""; };
    return std::ranges::all_of(types, is_full) ? "" : "layer_types";
  }
  for (const std::string_view key : {"full_attention_interval", "attention_chunk_size"}) {
    if (keys.find({key}) != nullptr) return key;
  }
  const bool slides = keys.find({"sliding_window"}) != nullptr;
  return slides && keys.flag("use_sliding_window", true) ? "sliding_window" : "";
}

}  // namespace

Model read_config(const Value& config, std::vector<std::string>& warnings) {
  const ConfigKeys keys(config);
  const Synonyms width = {"hidden_size", "n_embd", "d_model"};
  if (keys.find(width) == nullptr && keys.find({"dim"}) != nullptr) {
    keys.refuse(
        "has dim and no hidden_size, so it is its maker's own format; use the config.json that is "
        "published on Hugging Face");
  }
  if (keys.flag("is_encoder_decoder", false)) {
    keys.refuse("describes an encoder and a decoder; only decoder-only models are simulated");
  }
  const std::string family = keys.word({"model_type"});
  Model model{.name = family.empty() ? "model" : family};
  model.hidden = keys.count(width);
  model.layers = keys.count({"num_hidden_layers", "n_layer", "n_layers"}, {}, 1, kMaxLayers);
  model.vocabulary = keys.count({"vocab_size"});
  model.gated = is_gated(keys, family);
  model.tied = keys.flag("tie_word_embeddings", is_among(family, kTiedFamilies));
  model.prediction_layers = keys.count({"num_nextn_predict_layers"}, 0, 0, 64);
  std::vector<Layer> stack(model.layers, {read_attention(keys, model.hidden)});
  read_mlp(keys, family, model, stack);
  model.set_layers(stack);
  if (const std::string_view key = partial_attention(keys); !key.empty()) {
    warnings.push_back(fmt::format(
        "{}: {} makes some attention sliding or linear; it is costed as full, which overstates it",
        to_string(config.location()), key));
  }
  return model;
}

}  // namespace sennit::training
