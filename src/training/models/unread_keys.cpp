#include "training/models/unread_keys.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training {
namespace {

/// A key with one of these words in it concerns tokens, positions, norms, biases, scales, losses,
/// storage or generation, and so sizes no matrix.
constexpr std::string_view kHarmlessWords =
    "token tokens tokenizer id2label label2id rope rotary alibi position positions seq ctx length "
    "norm layernorm rmsnorm eps epsilon bias dropout pdrop scale scaling multiplier softcapping "
    "clip init initializer loss aux coef jitter scoring logits dtype bf16 fp16 fp32 quantization "
    "cache version name commit comment implementation flash checkpointing pretraining tp ep "
    "parallel "
    "output return beam beams penalty temperature sample stopping repeat words torchscript "
    "bfloat16 mrope";

constexpr std::string_view kHarmlessKeys =
    "model_type architectures auto_map is_decoder is_encoder_decoder top_k top_p typical_p "
    "topk_method chunk_size_feed_forward remove_invalid_values add_cross_attention pruned_heads "
    "tie_encoder_decoder _from_model_config max_window_layers";

/// These outweigh the harmless ones, as in `num_output_layers` or `ffn_dim_multiplier`.
constexpr std::string_view kShapeWords =
    "layers heads hidden intermediate ffn ff mlp expert experts rank gate gated vocab";

bool has_any_word(std::string_view key, std::string_view words) {
  const std::vector<std::string_view> own = split(key, '_');
  return std::ranges::find_first_of(own, split_words(words)) != own.end();
}

bool is_harmless(std::string_view key) {
  if (std::ranges::count(split_words(kHarmlessKeys), key) > 0) return true;
  if (has_any_word(key, "bias dropout loss states")) return true;
  return has_any_word(key, kHarmlessWords) && !has_any_word(key, kShapeWords);
}

bool sizes_experts_or_ranks(const Value::Member& member, bool has_experts) {
  const auto* whole = member.value.as<std::int64_t>();
  if (whole == nullptr || *whole <= 1 || has_any_word(member.key, "parallel vision mm"))
    return false;
  if (has_any_word(member.key, "latent lora")) return true;
  if (!has_experts)
    return member.key.ends_with("experts") && !has_any_word(member.key, "shared top");
  return has_any_word(member.key, "expert experts moe") &&
         has_any_word(member.key, "size dim experts num");
}

}  // namespace

void refuse_unread_keys(const ConfigKeys& keys, const Model& model, bool is_known) {
  for (const Value::Member* member : keys.unread()) {
    if (is_known ? !sizes_experts_or_ranks(*member, model.experts.has_value())
                 : is_harmless(member->key)) {
      continue;
    }
    keys.refuse(fmt::format(
        "has {}, which is not read{} and could change the model's shape; remove it if it does "
        "not, or give the model's dimensions as a table",
        member->key, is_known ? "" : " under a model_type that is not known,"));
  }
}

}  // namespace sennit::training
