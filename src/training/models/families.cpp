#include "training/models/families.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/strings.h"

namespace sennit::training {
namespace {

constexpr Family ungated(std::string_view types, std::string_view defaults = {},
                         std::string_view positions = {}) {
  return {.types = types, .defaults = defaults, .mlp = MlpForm::kUngated, .positions = positions};
}

constexpr Family sliding(std::string_view types, std::string_view defaults) {
  return {types, defaults, LayerType::kSliding};
}

constexpr Family recurrent(std::string_view types, Recurrence::Kind kind,
                           std::string_view defaults) {
  return {types, defaults, LayerType::kRecurrent, kind};
}

constexpr Family without_mlps(Family family) {
  family.mixers_have_mlps = false;
  return family;
}

constexpr Family with(Family family, LayerType usual_layer) {
  family.usual_layer = usual_layer;
  return family;
}

constexpr Family with(Family family, MlpForm mlp) {
  family.mlp = mlp;
  return family;
}

// The defaults are those of transformers 5.27, or of the code that is published with the model. A
// key with no default here either takes its meaning from Llama, or is required.
constexpr auto kFamilies = std::to_array<Family>({
    // Dense, with full attention and a gated MLP.
    {"llama llava llava_llama",
     "hidden_size=4096 intermediate_size=11008 num_hidden_layers=32 "
     "num_attention_heads=32 vocab_size=32000"},
    {"aquila baichuan granite hunyuan_v1_dense hyperclovax internlm internlm2 olmo "
     "olmo2 orion skywork stablelm_epoch xverse yi"},
    {"mllama exaone", "num_key_value_heads=8"},
    {"bitnet", "num_key_value_heads=5"},
    {"stablelm", "num_key_value_heads=32"},
    {"helium", "num_key_value_heads=20 head_dim=128"},
    {"seed_oss iquestcoder", "num_key_value_heads=8 head_dim=128"},
    {"glm glm4 internlm3", "num_key_value_heads=2 head_dim=128"},
    {"glm4v", "num_key_value_heads=2"},
    {"chatglm", "multi_query_attention=false kv_channels=128"},
    {"ernie4_5", "num_key_value_heads=2 head_dim=128 tie_word_embeddings=true"},
    {"minicpm", "tie_word_embeddings=true"},
    {"cohere", "vocab_size=256000 tie_word_embeddings=true"},
    {"gemma",
     "hidden_size=3072 intermediate_size=24576 num_hidden_layers=28 "
     "num_attention_heads=16 num_key_value_heads=16 head_dim=256 vocab_size=256000 "
     "tie_word_embeddings=true"},
    with({"qwen", "kv_channels=128"}, MlpForm::kGatedInHalves),

    // Dense, with an ungated MLP.
    ungated("apertus apertus1p5 arcee gpt_neox jais2 nanochat nemotron persimmon fuyu phi"),
    ungated("codegen gptj phi-msft RefinedWeb", "expansion_ratio=4"),
    ungated("gpt2 gpt-sw3",
            "expansion_ratio=4 vocab_size=50257 n_positions=1024 tie_word_embeddings=true",
            "n_positions"),
    ungated("gpt_bigcode",
            "expansion_ratio=4 multi_query=true n_positions=1024 tie_word_embeddings=true",
            "n_positions"),
    ungated("opt biogpt", "tie_word_embeddings=true", "max_position_embeddings"),
    with(ungated("gpt_neo",
                 "expansion_ratio=4 window_size=256 full_attention_interval=2 attn_layer_offset=0 "
                 "tie_word_embeddings=true",
                 "max_position_embeddings"),
         LayerType::kSliding),
    ungated("bloom mpt xglm gpt_neox_japanese", "expansion_ratio=4 tie_word_embeddings=true"),
    ungated("falcon RefinedWebModel",
            "expansion_ratio=4 multi_query=true tie_word_embeddings=true"),
    with(ungated("starcoder2", "num_key_value_heads=2 tie_word_embeddings=true"),
         LayerType::kSliding),

    // Dense, with sliding windows.
    sliding("mistral ministral",
            "hidden_size=4096 intermediate_size=14336 num_hidden_layers=32 "
            "num_attention_heads=32 num_key_value_heads=8 vocab_size=32000 "
            "sliding_window=4096"),
    sliding("ministral3", "num_key_value_heads=8 head_dim=128"),
    sliding("phi3 phi3_v", ""),
    sliding("phi4_multimodal phi4mm", "num_key_value_heads=8"),
    sliding("qwen2 mimo",
            "hidden_size=4096 intermediate_size=22016 num_hidden_layers=32 "
            "num_attention_heads=32 num_key_value_heads=32 vocab_size=151936 "
            "use_sliding_window=false sliding_window=4096 max_window_layers=28"),
    sliding("qwen2_vl qwen2_5_vl",
            "num_key_value_heads=8 use_sliding_window=false sliding_window=4096 "
            "max_window_layers=80"),
    sliding("qwen2_5_omni", "num_key_value_heads=4 use_sliding_window=false"),
    sliding("qwen3 qwen3_vl",
            "num_key_value_heads=32 head_dim=128 vocab_size=151936 use_sliding_window=false "
            "sliding_window=4096 max_window_layers=28"),
    {"smollm3", "num_key_value_heads=4 tie_word_embeddings=true"},
    sliding("olmo3", "sliding_window=4096 sliding_window_pattern=4"),
    sliding("granite_swa",
            "num_key_value_heads=4 sliding_window=128 sliding_window_pattern=4 "
            "attn_layer_offset=0 tie_word_embeddings=true"),
    sliding("exaone4", "num_key_value_heads=32 sliding_window=4096 sliding_window_pattern=4"),
    sliding("cwm",
            "num_key_value_heads=8 head_dim=128 sliding_window=8192 sliding_window_pattern=4 "
            "attn_layer_offset=0"),
    sliding("cohere2",
            "hidden_size=8192 intermediate_size=22528 num_hidden_layers=40 "
            "num_attention_heads=64 vocab_size=256000 sliding_window=4096 "
            "sliding_window_pattern=4 tie_word_embeddings=true"),
    sliding("gemma2 vaultgemma",
            "hidden_size=2304 intermediate_size=9216 num_hidden_layers=26 "
            "num_attention_heads=8 num_key_value_heads=4 head_dim=256 vocab_size=256000 "
            "sliding_window=4096 sliding_window_pattern=2 tie_word_embeddings=true"),
    sliding("gemma3",
            "hidden_size=2304 intermediate_size=9216 num_hidden_layers=26 "
            "num_attention_heads=8 num_key_value_heads=4 head_dim=256 vocab_size=262208 "
            "sliding_window=4096 sliding_window_pattern=6 tie_word_embeddings=true"),
    sliding("gemma3n",
            "num_key_value_heads=2 head_dim=256 sliding_window=512 sliding_window_pattern=5 "
            "hidden_size_per_layer_input=256 num_kv_shared_layers=15 altup_num_inputs=4 "
            "tie_word_embeddings=true"),
    sliding("gemma4",
            "num_key_value_heads=4 head_dim=256 global_head_dim=512 vocab_size=262144 "
            "sliding_window=512 sliding_window_pattern=6 hidden_size_per_layer_input=256 "
            "enable_moe_block=false shared_intermediate_size=$intermediate_size "
            "tie_word_embeddings=true"),
    sliding("gemma4_unified",
            "num_key_value_heads=4 head_dim=256 global_head_dim=512 vocab_size=262144 "
            "sliding_window=1024 sliding_window_pattern=6 tie_word_embeddings=true"),
    {"phi3small", "num_key_value_heads=8 dense_attention_every_n_layers=2 tie_word_embeddings=true",
     LayerType::kStrided},
    {"nemotron-nas DeciLM"},

    // Mixtures of experts.
    sliding("mixtral", "num_key_value_heads=8 num_local_experts=8 num_experts_per_tok=2"),
    sliding("phimoe", "num_key_value_heads=8 num_local_experts=16 num_experts_per_tok=2"),
    {"granitemoe granitemoeshared", "num_local_experts=8"},
    {"olmoe", "num_experts=64"},
    {"flex_olmo", "num_experts=7"},
    {"dbrx"},
    {"deepseek bailing_moe BailingMoeV2"},
    {"aria", "moe_num_experts=8 moe_num_shared_experts=2"},
    {"hunyuan_v1_moe hunyuan", "num_shared_expert=1"},
    {"hy_v3",
     "num_key_value_heads=8 head_dim=128 num_experts=192 moe_intermediate_size=1536 "
     "num_shared_experts=1 first_k_dense_replace=1"},
    {"ernie4_5_moe",
     "num_key_value_heads=4 moe_num_experts=64 moe_intermediate_size=1536 "
     "moe_num_shared_experts=2 moe_layer_start_index=1 tie_word_embeddings=true"},
    {"glm4_moe glm4v_moe",
     "num_key_value_heads=8 n_routed_experts=128 moe_intermediate_size=1408 "
     "n_shared_experts=1 first_k_dense_replace=1"},
    {"solar_open",
     "num_key_value_heads=8 head_dim=128 n_routed_experts=128 "
     "moe_intermediate_size=1280 n_shared_experts=1"},
    {"sarvam_moe",
     "num_key_value_heads=4 head_dim=64 n_routed_experts=128 "
     "moe_intermediate_size=1024 n_shared_experts=1 first_k_dense_replace=1"},
    {"param2moe",
     "num_key_value_heads=8 head_dim=64 n_routed_experts=64 moe_intermediate_size=2048 "
     "n_shared_experts=2 first_k_dense_replace=1 tie_word_embeddings=true"},
    {"minicpm5_moe",
     "num_key_value_heads=2 head_dim=128 attn_output_gate=true n_routed_experts=160 "
     "moe_intermediate_size=512 n_shared_experts=1 first_k_dense_replace=1"},
    {"minimax_m2", "num_key_value_heads=8 head_dim=128 num_local_experts=256"},
    sliding("qwen2_moe",
            "num_key_value_heads=16 num_experts=60 moe_intermediate_size=1408 "
            "shared_expert_intermediate_size=5632 use_sliding_window=false"),
    sliding("qwen3_moe qwen3_omni_moe",
            "num_key_value_heads=4 num_experts=128 moe_intermediate_size=768 "
            "use_sliding_window=false"),
    {"qwen3_vl_moe",
     "num_key_value_heads=16 num_experts=60 moe_intermediate_size=1408 "
     "tie_word_embeddings=true"},
    sliding("dots1",
            "num_key_value_heads=32 moe_intermediate_size=1408 sliding_window=4096 "
            "max_window_layers=62"),
    sliding("gpt_oss",
            "num_key_value_heads=8 head_dim=64 num_local_experts=128 sliding_window=128 "
            "sliding_window_pattern=2"),
    sliding("granitemoe_swa",
            "num_local_experts=8 sliding_window=128 sliding_window_pattern=4 "
            "attn_layer_offset=0"),
    sliding("kolibri1",
            "num_key_value_heads=4 head_dim=128 num_experts=384 moe_intermediate_size=512 "
            "shared_expert_intermediate_size=512 sliding_window=513 sliding_window_pattern=5"),
    sliding("afmoe",
            "head_dim=128 attn_output_gate=true num_experts=64 moe_intermediate_size=1408 "
            "num_shared_experts=2 num_dense_layers=1 sliding_window=1024 "
            "global_attn_every_n_layers=4"),
    sliding("cohere2_moe",
            "head_dim=128 num_experts=8 sliding_window=4096 sliding_window_pattern=4 "
            "tie_word_embeddings=true"),
    sliding("exaone_moe",
            "num_key_value_heads=32 num_experts=64 moe_intermediate_size=1024 "
            "num_shared_experts=1 first_k_dense_replace=1 sliding_window=4096 "
            "sliding_window_pattern=4"),
    sliding("mimo_v2_flash mimo_v2",
            "num_key_value_heads=4 swa_num_key_value_heads=8 head_dim=192 v_head_dim=128 "
            "n_routed_experts=256 moe_intermediate_size=2048 first_k_dense_replace=1 "
            "sliding_window=128 sliding_window_pattern=6"),
    {"laguna",
     "num_key_value_heads=8 head_dim=128 gating=true num_experts=256 "
     "moe_intermediate_size=512 shared_expert_intermediate_size=512 "
     "first_k_dense_replace=1 sliding_window=512"},
    {"mellum",
     "num_key_value_heads=4 head_dim=128 num_experts=64 moe_intermediate_size=896 "
     "sliding_window=1024"},
    {"step3", "share_q_dim=2048"},
    {"step3p5 step3p7",
     "num_key_value_heads=8 head_dim=128 gating=true n_routed_experts=288 "
     "moe_intermediate_size=1280 share_expert_dim=1280 first_k_dense_replace=3"},
    {"llama4",
     "num_key_value_heads=8 head_dim=128 num_local_experts=16 "
     "intermediate_size_mlp=16384 n_shared_experts=1 attention_chunk_size=8192 "
     "no_rope_layer_interval=4",
     LayerType::kChunked},

    // Latent and sparse attention.
    {"minicpm3",
     "q_lora_rank=768 kv_lora_rank=256 qk_nope_head_dim=64 qk_rope_head_dim=32 "
     "tie_word_embeddings=true"},
    {"youtu", "q_lora_rank=1536 kv_lora_rank=512 v_head_dim=128 tie_word_embeddings=true"},
    {"deepseek_v2",
     "q_lora_rank=1536 kv_lora_rank=512 qk_nope_head_dim=128 qk_rope_head_dim=64 "
     "v_head_dim=128 n_routed_experts=64 moe_intermediate_size=1407 n_shared_experts=2"},
    {"deepseek_v3 kimi_k2",
     "q_lora_rank=1536 kv_lora_rank=512 qk_nope_head_dim=128 qk_rope_head_dim=64 "
     "v_head_dim=128 n_routed_experts=256 moe_intermediate_size=2048 "
     "n_shared_experts=1 first_k_dense_replace=3 n_group=8 topk_group=4"},
    {"glm4_moe_lite",
     "q_lora_rank=768 kv_lora_rank=512 v_head_dim=256 n_routed_experts=64 "
     "moe_intermediate_size=1536 n_shared_experts=1 first_k_dense_replace=1"},
    {"axk1",
     "q_lora_rank=1536 kv_lora_rank=512 v_head_dim=128 n_routed_experts=192 "
     "moe_intermediate_size=2048 n_shared_experts=1 first_k_dense_replace=1"},
    {"sarvam_mla",
     "kv_lora_rank=512 v_head_dim=128 n_routed_experts=128 moe_intermediate_size=2048 "
     "n_shared_experts=1 first_k_dense_replace=1"},
    {"deepseek_v32",
     "q_lora_rank=1536 kv_lora_rank=512 v_head_dim=128 n_routed_experts=256 "
     "moe_intermediate_size=2048 n_shared_experts=1 first_k_dense_replace=3 n_group=8 "
     "topk_group=4 index_topk=2048",
     LayerType::kIndexed},
    {"glm_moe_dsa",
     "q_lora_rank=2048 kv_lora_rank=512 v_head_dim=256 n_routed_experts=256 "
     "moe_intermediate_size=2048 n_shared_experts=1 first_k_dense_replace=3 "
     "index_topk=2048",
     LayerType::kIndexed},
    {"minimax_m3 minimax_m3_vl MiniMaxM3Sparse",
     "num_key_value_heads=4 head_dim=128 num_local_experts=128 "
     "dense_intermediate_size=12288 shared_intermediate_size=3072 "
     "full_attention_interval=1",
     LayerType::kIndexed},
    {"deepseek_v4 deepseek_ref",
     "num_key_value_heads=1 head_dim=512 attention_k_eq_v=true q_lora_rank=1024 "
     "o_lora_rank=1024 o_groups=8 n_routed_experts=256 n_shared_experts=1 "
     "sliding_window=128 hc_mult=4",
     LayerType::kCompressed},

    // Linear attention, state-space layers and convolutions.
    recurrent("qwen3_next", Recurrence::Kind::kDelta,
              "linear_num_key_heads=16 linear_key_head_dim=128 linear_num_value_heads=32 "
              "linear_value_head_dim=128 "
              "num_key_value_heads=2 head_dim=256 attn_output_gate=true "
              "full_attention_interval=4 num_experts=512 moe_intermediate_size=512 "
              "shared_expert_intermediate_size=512"),
    recurrent("qwen3_5", Recurrence::Kind::kDelta,
              "linear_num_key_heads=16 linear_key_head_dim=128 linear_num_value_heads=32 "
              "linear_value_head_dim=128 "
              "num_key_value_heads=4 head_dim=256 attn_output_gate=true full_attention_interval=4"),
    recurrent("qwen3_5_moe", Recurrence::Kind::kDelta,
              "linear_num_key_heads=16 linear_key_head_dim=128 linear_num_value_heads=32 "
              "linear_value_head_dim=128 "
              "num_key_value_heads=2 head_dim=256 attn_output_gate=true "
              "full_attention_interval=4 num_experts=256 moe_intermediate_size=512 "
              "shared_expert_intermediate_size=512"),
    recurrent("olmo_hybrid", Recurrence::Kind::kDelta, "full_attention_interval=4"),
    recurrent("kimi_linear", Recurrence::Kind::kDelta,
              "kv_lora_rank=512 v_head_dim=128 linear_attn_config.use_full_rank_gate=false "
              "full_attention_interval=4 num_experts=256 moe_intermediate_size=1024 "
              "n_shared_experts=1 first_k_dense_replace=1"),
    recurrent("minimax minimax_text_01 minimax_m1", Recurrence::Kind::kLinear,
              "num_key_value_heads=8 num_local_experts=8 full_attention_interval=2 "
              "attn_layer_offset=0"),
    without_mlps(recurrent("mamba falcon_mamba", Recurrence::Kind::kMamba,
                           "state_size=16 tie_word_embeddings=true")),
    without_mlps(recurrent("mamba2", Recurrence::Kind::kMamba2, "state_size=128 n_groups=8")),
    recurrent("jamba", Recurrence::Kind::kMamba,
              "num_key_value_heads=8 mamba_d_state=16 attn_layer_period=8 attn_layer_offset=4 "
              "num_experts=16 expert_layer_period=2 expert_layer_offset=1"),
    recurrent("bamba", Recurrence::Kind::kMamba2, "num_key_value_heads=8"),
    recurrent("granitemoehybrid", Recurrence::Kind::kMamba2,
              "num_local_experts=8 shared_intermediate_size=1024 "
              "dense_intermediate_size=$shared_intermediate_size"),
    with(
        recurrent("falcon_h1", Recurrence::Kind::kMamba2, "num_key_value_heads=8 mamba_d_ssm=1024"),
        LayerType::kFullAndRecurrent),
    with(with(without_mlps(
                  recurrent("nemotron_h", Recurrence::Kind::kMamba2,
                            "num_key_value_heads=8 head_dim=128 mamba_head_dim=64 n_groups=8 "
                            "moe_intermediate_size=7688 moe_shared_expert_intermediate_size=7688")),
              MlpForm::kUngated),
         LayerType::kMlp),
    recurrent("lfm2", Recurrence::Kind::kConvolution,
              "num_key_value_heads=8 full_attention_interval=1 block_auto_adjust_ff_dim=true "
              "tie_word_embeddings=true"),
    recurrent("lfm2_moe", Recurrence::Kind::kConvolution,
              "num_key_value_heads=8 num_experts=32 moe_intermediate_size=1792 "
              "num_dense_layers=2 tie_word_embeddings=true"),
});

constexpr std::string_view kUnsupportedFamilies =
    "bert roberta xlm-roberta electra deberta deberta-v2 modernbert jetmoe diffllama";

/// Makes "Qwen3MoeForCausalLM", "qwen3_moe" and "qwen3_moe_text" all "qwen3moe".
std::string plain_family_name(std::string_view name) {
  std::string plain = lower_case(name.substr(0, name.rfind("For")));
  std::erase_if(plain, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string_view suffix : {"lmheadmodel", "textmodel", "text"}) {
    if (plain.ends_with(suffix)) plain.resize(plain.size() - suffix.size());
  }
  return plain;
}

bool names_family(std::string_view types, const std::string& plain) {
  return std::ranges::any_of(
      split_words(types), [&](std::string_view type) { return plain_family_name(type) == plain; });
}

}  // namespace

const Family* find_family(std::string_view name) {
  const std::string plain = plain_family_name(name);
  for (const Family& family : kFamilies) {
    if (names_family(family.types, plain)) return &family;
  }
  return nullptr;
}

bool is_unsupported_family(std::string_view name) {
  return names_family(kUnsupportedFamilies, plain_family_name(name));
}

}  // namespace sennit::training
