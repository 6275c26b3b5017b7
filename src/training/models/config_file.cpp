#include "training/models/config_file.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/strings.h"
#include "training/models/config_layout.h"
#include "training/models/config_mixers.h"
#include "training/models/unread_keys.h"

namespace sennit::training {
namespace {

/// A file with no `model_type` was written by hand, in the keys of Mistral and its like.
constexpr Family kNoFamily{.usual_layer = LayerType::kSliding, .mlp = MlpForm::kByActivation};
constexpr Family kUnknownFamily{.mlp = MlpForm::kByActivation};

/// Returns the table in which a multimodal file keeps its language model, or else the file.
const Value* language_model_of(const Value* config) {
  for (const std::string_view key :
       {"text_config", "language_config", "llm_config", "thinker_config"}) {
    const Value* inner = config->find(key);
    if (inner != nullptr && inner->as<Value::Table>() != nullptr) return language_model_of(inner);
  }
  return config;
}

/// Returns the text of a key, or the first text of its list.
std::string_view first_text(const Value& table, std::string_view key) {
  const Value* value = table.find(key);
  const auto* items = value != nullptr ? value->as<Value::Array>() : nullptr;
  if (items != nullptr && !items->empty()) value = &items->front();
  const auto* text = value != nullptr ? value->as<std::string>() : nullptr;
  return text != nullptr ? trim(*text) : std::string_view();
}

/// A new `model_type` that runs a known family's class is of that family. The outer file names the
/// family only if the language model's own table does not.
const Family& family_of(const Value& table, const Value& config) {
  for (const Value* source : {&table, &config}) {
    const std::string_view type = first_text(*source, "model_type");
    for (const std::string_view name : {type, first_text(*source, "architectures")}) {
      if (is_unsupported_family(name)) {
        throw InputError(config.location(),
                         fmt::format("describes a model of type {}, which is not simulated", name));
      }
      if (const Family* family = find_family(name)) return *family;
    }
    if (!type.empty()) return kUnknownFamily;
  }
  return kNoFamily;
}

bool is_gated(ConfigKeys& keys) {
  const MlpForm form = keys.family().mlp;
  if (keys.word({"ffn_config.ffn_type"}) == "mptglu") return true;
  const std::string activation =
      keys.word({"hidden_act", "hidden_activation", "activation_function", "activation"});
  if (form != MlpForm::kByActivation) return form != MlpForm::kUngated;
  if (activation == "silu" || activation == "swish" || activation.ends_with("glu")) return true;
  if (&keys.family() == &kNoFamily) return activation.empty();
  keys.refuse(
      "has a model_type that is not known, and an activation that does not say whether its MLP is "
      "gated; give the model's dimensions as a table");
}

/// Llama's rule for a gated MLP: two thirds of a plain one's width, scaled and rounded up.
int gated_width(const ConfigKeys& keys, std::string_view key, double plain, double scale,
                int multiple) {
  const double width = std::floor(scale * std::floor(2 * plain / 3));
  return derived_width(keys, key, std::ceil(width / multiple) * multiple);
}

/// Returns the width that a file states for its MLPs, which is its experts' too unless it has more.
int stated_width(ConfigKeys& keys, const Model& model) {
  const Synonyms widths = {
      "intermediate_size", "block_ff_dim",    "ff_intermediate_size",      "n_inner",
      "ffn_dim",           "ffn_hidden_size", "ffn_config.ffn_hidden_size"};
  const Synonyms ratios = {"expansion_ratio", "intermediate_multiple_size"};
  if (!keys.has(widths) && (keys.has(ratios) || (&keys.family() == &kNoFamily && !model.gated))) {
    return derived_width(keys, "hidden_size", keys.number(ratios, 4) * model.hidden);
  }
  if (keys.flag({"block_auto_adjust_ff_dim"})) {
    return gated_width(keys, "block_ff_dim", keys.count({"block_ff_dim", "intermediate_size"}),
                       keys.number({"block_ffn_dim_multiplier"}, 1),
                       keys.count({"block_multiple_of"}, 256));
  }
  const bool is_in_halves = keys.family().mlp == MlpForm::kGatedInHalves;
  return is_in_halves ? keys.count(widths, {}, 2) / 2 : keys.count(widths);
}

int dense_width(ConfigKeys& keys, const Model& model) {
  const Synonyms own = {"intermediate_size_mlp", "dense_intermediate_size",
                        "prefix_dense_intermediate_size"};
  return keys.has(own) ? keys.count(own) : stated_width(keys, model);
}

int shared_width(ConfigKeys& keys, const Experts& experts) {
  const int count = keys.count(
      {"n_shared_experts", "num_shared_experts", "num_shared_expert", "moe_num_shared_experts"}, 0,
      0, 64);
  return keys.count({"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size",
                     "shared_intermediate_size", "share_expert_dim", "share_expert_dims"},
                    count * experts.ffn, 0);
}

std::optional<Experts> read_config_experts(ConfigKeys& keys, const Model& model) {
  const int count = keys.count({"num_local_experts", "num_experts", "n_routed_experts",
                                "moe_num_experts", "ffn_config.moe_num_experts"},
                               0, 0);
  if (count <= 1 || !keys.flag({"enable_moe_block"}, true)) return std::nullopt;
  Experts experts{count};
  experts.top_k =
      keys.count({"num_experts_per_tok", "num_experts_per_token", "experts_per_token",
                  "top_k_experts", "moe_k", "moe_topk", "moe_top_k", "ffn_config.moe_top_k"},
                 {}, 1, count);
  const Synonyms widths = {"moe_intermediate_size", "expert_intermediate_size"};
  experts.ffn = keys.has(widths) ? keys.count(widths) : stated_width(keys, model);
  const int groups = keys.count({"n_group", "num_expert_group"}, 0, 0);
  if (const int limit = keys.count({"topk_group"}, 0, 0); limit < groups) {
    experts.top_groups = std::min(limit, count);
  }
  experts.latent = keys.count({"moe_latent_size", "routed_expert_hidden_size"}, 0, 0);
  return experts;
}

/// Nemotron's pruned Llamas describe each layer's attention and MLP, and may leave either out.
Layer read_pruned_layer(ConfigKeys& keys, ConfigKeys& block, int hidden) {
  if (block.flag({"attention.replace_with_linear"}) || block.flag({"ffn.replace_with_linear"})) {
    keys.refuse("block_configs has replace_with_linear, and such layers are not simulated");
  }
  Layer layer;
  if (!block.flag({"attention.no_op"})) {
    layer.attention = read_config_attention(keys, LayerType::kFull, hidden, 0);
    const int heads = layer.attention->heads;
    const int group = block.count({"attention.n_heads_in_group"}, {}, 1, heads);
    if (heads % group != 0) {
      keys.refuse(fmt::format("n_heads_in_group = {} must divide the {} heads", group, heads));
    }
    layer.attention->kv_heads = heads / group;
    layer.attention->reach.window = block.count({"attention.window_length"}, 0);
  }
  if (!block.flag({"ffn.no_op"})) {
    layer.ffn = gated_width(keys, "ffn_mult", block.number({"ffn.ffn_mult"}) * hidden, 1, 256);
  }
  return layer;
}

Layer read_config_layer(ConfigKeys& keys, const LayerLayout& layout, const Model& model,
                        int index) {
  keys.select_layer(index);
  if (std::optional<ConfigKeys> block = keys.table("block_configs")) {
    return read_pruned_layer(keys, *block, model.hidden);
  }
  const LayerType type = layout.type_of(index);
  const bool has_mixer = type != LayerType::kMlp && type != LayerType::kExperts;
  Layer layer;
  if (type == LayerType::kRecurrent || type == LayerType::kFullAndRecurrent) {
    layer.recurrence = read_config_recurrence(keys, model.hidden);
  }
  if (has_mixer && type != LayerType::kRecurrent) {
    layer.attention = read_config_attention(keys, type, model.hidden, index);
  }
  if (has_mixer && !keys.family().mixers_have_mlps) return layer;

  layer.has_experts = has_mixer ? layout.has_experts(index) : type == LayerType::kExperts;
  if (layer.has_experts && !model.experts) keys.refuse("has layers of experts, and no num_experts");
  layer.ffn = layer.has_experts ? shared_width(keys, *model.experts) : dense_width(keys, model);
  if (layer.attention && index >= layout.layers() - keys.count({"num_kv_shared_layers"}, 0, 0)) {
    layer.attention->keys_and_values = KeysAndValues::kReused;
    if (keys.flag({"use_double_wide_mlp"})) layer.ffn *= 2;
  }
  return layer;
}

/// Reads what holds for the whole model.
void read_outline(ConfigKeys& keys, Model& model) {
  model.hidden = keys.count({"hidden_size", "n_embd", "n_embed", "d_model"});
  if (keys.count({"word_embed_proj_dim"}, model.hidden) != model.hidden) {
    keys.refuse("word_embed_proj_dim differs from hidden_size, and such models are not simulated");
  }
  model.vocabulary = keys.count({"vocab_size", "padded_vocab_size"});
  model.gated = is_gated(keys);
  const Synonyms tied = {"tie_word_embeddings", "tie_embedding"};
  if (&keys.family() == &kUnknownFamily && !keys.has(tied)) {
    keys.refuse("has a model_type that is not known, and no tie_word_embeddings; add it");
  }
  model.tied = keys.flag(tied);
  model.prediction_layers = keys.count(
      {"num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers", "num_mtp_modules"}, 0,
      0, 64);
  if (!keys.flag({"use_mtp"}, true)) model.prediction_layers = 0;
  if (!keys.family().positions.empty()) model.positions = keys.count({keys.family().positions});
  model.streams = keys.count({"hc_mult", "altup_num_inputs"}, 1, 1, 64);
  model.layer_embedding = keys.count({"hidden_size_per_layer_input"}, 0, 0);
  model.experts = read_config_experts(keys, model);
}

void refuse_other_formats(const Value& table, ConfigKeys& keys) {
  if (table.as<Value::Table>() == nullptr) keys.refuse("has no hidden_size; it is not a table");
  if (table.find("hidden_size") == nullptr && table.find("dim") != nullptr) {
    keys.refuse(
        "has dim and no hidden_size, so it is its maker's own format; use the config.json that is "
        "published on Hugging Face");
  }
  if (keys.flag({"is_encoder_decoder"}) || keys.flag({"add_cross_attention"})) {
    keys.refuse("describes an encoder and a decoder; only decoder-only models are simulated");
  }
  if (table.find("peft_type") != nullptr) {
    keys.refuse("describes an adapter; use the config.json of its base model");
  }
}

/// Families of experts or of mixed layers often have gates and shared parts that no key shows.
bool is_like_llama(const Model& model) {
  const Layer& layer = model.kinds.front();
  if (model.kinds.size() > 1 || model.experts || !layer.attention) return false;
  const Attention& attention = *layer.attention;
  return model.streams == 1 && model.layer_embedding == 0 &&
         attention ==
             Attention{attention.heads, attention.kv_heads, attention.head_dim, attention.head_dim};
}

}  // namespace

Model read_config(const Value& config, std::vector<std::string>& warnings) {
  const Value& table = *language_model_of(&config);
  ConfigKeys keys(table, config, family_of(table, config));
  refuse_other_formats(table, keys);
  std::string_view type = first_text(table, "model_type");
  if (type.empty()) type = first_text(config, "model_type");
  Model model{.name = type.empty() ? "model" : lower_case(type)};
  read_outline(keys, model);

  const LayerLayout layout(keys, model.experts.has_value());
  std::vector<Layer> stack(layout.layers());
  for (int layer = 0; layer < layout.layers(); ++layer) {
    stack[layer] = read_config_layer(keys, layout, model, layer);
  }
  model.set_layers(stack);

  // These are idle where every layer has experts, or where sliding is switched off.
  keys.ignore({"intermediate_size"});
  if (!keys.flag({"use_sliding_window"}, true)) keys.ignore({"sliding_window"});
  if (std::ranges::none_of(stack, &Layer::has_experts)) model.experts.reset();
  // A new type that borrows a known family's class may have changed that class.
  const bool is_new_type = !type.empty() && find_family(type) == nullptr;
  refuse_unread_keys(keys, model, !keys.family().types.empty() && !is_new_type);
  if (&keys.family() != &kUnknownFamily) return model;
  if (!is_like_llama(model)) {
    keys.refuse(fmt::format(
        "has model_type {}, which is not known, and layers unlike Llama's; name the family that it "
        "is built like, or give the model's dimensions as a table",
        model.name));
  }
  warnings.push_back(
      fmt::format("{}: model_type {} is not known, and is read as Llama; check its parameters",
                  to_string(config.location()), model.name));
  return model;
}

}  // namespace sennit::training
