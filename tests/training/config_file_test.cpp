#include "training/models/config_file.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "scenario/json.h"
#include "support/errors.h"

namespace sennit::training {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Model model_from(std::string_view json) {
  std::vector<std::string> warnings;
  return read_config(scenario::parse_json({"config.json", json}), warnings);
}

/// A small dense model's keys, and `more`.
std::string config_and(std::string_view more) {
  return fmt::format(R"({{"hidden_size": 64, "num_hidden_layers": 6, "num_attention_heads": 8,
      "num_key_value_heads": 8, "intermediate_size": 100, "vocab_size": 1000, {}}})",
                     more);
}

Model model_with(std::string_view more) { return model_from(config_and(more)); }

/// Returns each layer's dense width, negated if it has experts.
std::vector<int> widths_of(const Model& model) {
  std::vector<int> widths(model.layers);
  for (int layer = 0; layer < model.layers; ++layer) {
    widths[layer] = model.kinds[model.kind_of(layer)].ffn * (model.has_experts(layer) ? -1 : 1);
  }
  return widths;
}

/// Returns a letter for each layer's mixer: full, window, chunk, indexed, recurrent or none.
std::string mixers_of(const Model& model) {
  std::string letters;
  for (int index = 0; index < model.layers; ++index) {
    const Layer& layer = model.kinds[model.kind_of(index)];
    const Reach reach = layer.attention ? layer.attention->reach : Reach{};
    char letter = layer.attention ? 'F' : '-';
    if (reach.window > 0) letter = 'W';
    if (reach.chunk > 0) letter = 'C';
    if (reach.top_keys > 0) letter = layer.attention->index_heads > 0 ? 'I' : 'i';
    letters += layer.recurrence ? 'R' : letter;
  }
  return letters;
}

TEST(ConfigFile, TakesNullForMissingAndObeysHeadDim) {
  const Model plain = model_with(R"("num_key_value_heads": null, "head_dim": null)");
  EXPECT_EQ(plain.parameters(), 2 * 1000 * 64 + 6 * (4 * 64 * 64 + 3 * 64 * 100));
  const Model wide =
      model_with(R"("num_key_value_heads": 2, "head_dim": 32, "tie_word_embeddings": true)");
  EXPECT_EQ(wide.parameters(), 1000 * 64 + 6 * (2 * 64 * 32 * (8 + 2) + 3 * 64 * 100));
}

TEST(ConfigFile, CountsModelsAsTheirMakersDo) {
  const std::vector<std::pair<std::string_view, double>> cases = {
      {R"("model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": null)",
       124.4e6},
      {R"("model_type": "bloom", "n_embed": 14336, "n_layer": 70, "num_attention_heads": 112,
          "vocab_size": 250880)",
       176.2e9},
      {R"("model_type": "falcon", "hidden_size": 4544, "num_hidden_layers": 32,
          "num_attention_heads": 71, "num_kv_heads": 71, "vocab_size": 65024)",
       6.92e9},
      {R"("model_type": "falcon", "hidden_size": 8192, "num_hidden_layers": 60, "num_kv_heads": 8,
          "num_attention_heads": 128, "new_decoder_architecture": true, "vocab_size": 65024)",
       41.3e9},
      {R"("model_type": "dbrx", "d_model": 6144, "n_heads": 48, "n_layers": 40, "vocab_size": 100352,
          "attn_config": {"kv_n_heads": 8},
          "ffn_config": {"ffn_hidden_size": 10752, "moe_num_experts": 16, "moe_top_k": 4})",
       131.6e9},
      {R"("model_type": "mamba", "hidden_size": 2560, "n_layer": 64, "vocab_size": 50280)", 2.77e9},
      {R"("model_type": "jamba", "hidden_size": 4096, "num_hidden_layers": 32, "vocab_size": 65536,
          "num_attention_heads": 32, "intermediate_size": 14336, "num_experts_per_tok": 2)",
       51.6e9},
      {R"("model_type": "llava", "hidden_size": 7, "text_config": {"model_type": "llama"})",
       6.74e9}};
  for (const auto& [keys, parameters] : cases) {
    EXPECT_NEAR(model_from(fmt::format("{{{}}}", keys)).parameters() / parameters, 1, 0.004)
        << keys;
  }
}

TEST(ConfigFile, FindsTheFamilyByTypeOrClassInAnyCase) {
  EXPECT_TRUE(model_with(R"("hidden_act": "SiLU ")").gated);
  EXPECT_FALSE(model_with(R"("hidden_act": "relu2")").gated);
  EXPECT_TRUE(model_with(R"("model_type": "Gemma2")").tied);
  EXPECT_TRUE(model_with(R"("model_type": "new", "architectures": ["Gemma2ForCausalLM"])").tied);
  EXPECT_THAT(widths_of(model_with(R"("model_type": "qwen")")), testing::Each(50));
}

TEST(ConfigFile, FindsEachFamilysExperts) {
  const Model mixtral = model_with(R"("num_local_experts": 4, "num_experts_per_tok": 2)");
  EXPECT_EQ(mixtral.experts->ffn, 100);
  EXPECT_THAT(widths_of(mixtral), testing::Each(0));

  const Model qwen = model_with(R"("num_experts": 8, "num_experts_per_tok": 2,
      "moe_intermediate_size": 10, "shared_expert_intermediate_size": 30,
      "decoder_sparse_step": 2, "mlp_only_layers": [3])");
  EXPECT_THAT(widths_of(qwen), ElementsAre(100, -30, 100, 100, 100, -30));

  const Model deepseek = model_with(R"("n_routed_experts": 16, "num_experts_per_tok": 4,
      "moe_intermediate_size": 10, "n_shared_experts": 2, "first_k_dense_replace": 1,
      "moe_layer_freq": 2, "n_group": 4, "topk_group": 2, "q_lora_rank": null, "kv_lora_rank": 16,
      "qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 6)");
  EXPECT_EQ(deepseek.experts->top_groups, 2);
  EXPECT_THAT(widths_of(deepseek), ElementsAre(100, 100, -20, 100, -20, 100));
  EXPECT_EQ(deepseek.dense_parameters(0),
            64 * 8 * 12 + 64 * 20 + 16 * 8 * 14 + 8 * 6 * 64 + 3 * 64 * 100);
}

TEST(ConfigFile, FindsEachLayersMixer) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {R"("mistral")", "WWWWWW"},
      {R"("mistral", "sliding_window": null)", "FFFFFF"},
      {R"("gemma2")", "WFWFWF"},
      {R"("gemma3_text")", "WWWWWF"},
      {R"("exaone4", "sliding_window_pattern": "LLG")", "WWFWWF"},
      {R"("qwen2", "sliding_window": 8, "max_window_layers": 2)", "FFFFFF"},
      {R"("qwen2", "use_sliding_window": true, "max_window_layers": 2)", "FFWWWW"},
      {R"("llama4_text", "num_experts_per_tok": 1, "no_rope_layers": [])", "CCCFCC"},
      {R"("qwen3_5_text")", "RRRFRR"},
      {R"("lfm2", "full_attn_idxs": [2, 5])", "RRFRRF"},
      {R"("minimax_text_01", "num_experts_per_tok": 1, "attn_type_list": [0, 0, 1, 0, 0, 0])",
       "RRFRRR"},
      {R"("nemotron_h", "hybrid_override_pattern": "M-M*-M", "mamba_num_heads": 8,
          "ssm_state_size": 4)",
       "R-RF-R"},
      {R"("glm_moe_dsa", "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "num_experts_per_tok": 1,
          "index_n_heads": 2, "index_head_dim": 4, "index_topk_freq": 3)",
       "IIiiIi"}};
  for (const auto& [keys, mixers] : cases) {
    EXPECT_EQ(mixers_of(model_with(fmt::format(R"("model_type": {})", keys))), mixers) << keys;
  }
}

TEST(ConfigFile, ReadsAnUnknownFamilyOnlyIfItIsBuiltLikeLlama) {
  constexpr std::string_view kUnknown =
      R"("model_type": "new", "hidden_act": "silu", "tie_word_embeddings": false)";
  std::vector<std::string> warnings;
  const std::string plain = config_and(fmt::format(R"({}, "rope_theta": 1e4)", kUnknown));
  EXPECT_EQ(read_config(scenario::parse_json({"config.json", plain}), warnings).parameters(),
            model_with(R"("model_type": "llama")").parameters());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("is read as Llama")));
  for (const auto& [keys, message] :
       {std::pair{R"("ffn_dim_multiplier": 2)", "has ffn_dim_multiplier"},
        {R"("sliding_window": 8)", "has sliding_window"},
        {R"("architectures": ["LlamaForCausalLM"], "loops": 3)", "has loops"},
        {R"("hidden_act": "gelu")", "whether its MLP is gated"},
        {R"("tie_word_embeddings": null)", "no tie_word_embeddings"},
        {R"("num_experts": 4, "num_experts_per_tok": 2)", "layers unlike Llama's"}}) {
    const std::string more = fmt::format("{}, {}", kUnknown, keys);
    EXPECT_THAT(test::refusal_of([&] { model_with(more); }), HasSubstr(message));
  }
}

TEST(ConfigFile, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {R"({"dim": 7168, "n_layers": 61})", "maker's own format"},
      {"[1]", "config.json: has no hidden_size"},
      {config_and(R"("model_type": "bert")"), "bert, which is not simulated"},
      {config_and(R"("model_type": "llama", "n_new_experts": 64)"), "has n_new_experts"},
      {config_and(R"("num_key_value_heads": 3)"), "must divide the 8"},
      {config_and(R"("head_dim": -1)"), "head_dim = -1 must be"},
      {config_and(R"("num_experts": 4, "num_experts_per_tok": 5)"), "num_experts_per_tok = 5"},
      {config_and(R"("num_experts": [4, 8, 4, 8, 4, 8])"), "lists several values"},
      {config_and(R"("layer_types": ["full_attention"])"), "layer_types lists 1 layer"},
      {config_and(R"("layer_types": ["linear_attention"])"), R"(type "linear_attention")"}};
  for (const auto& [json, message] : cases) {
    const std::string& text = json;
    EXPECT_THAT(test::refusal_of([&] { model_from(text); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace sennit::training
