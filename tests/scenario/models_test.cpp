#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "support/scenarios.h"
#include "training/training_job.h"

namespace sennit::scenario {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kTrainingScenario = R"(
fabric = { gpus = 64, radix = 64, link_rate = "400Gbps" }
node = { gpus = 8, gpu = "h100" }
job = [{ kind = "training", model = "llama3.1-8b", sequence = 4096, global_batch = 128 }]
)";

Scenario training_with(const std::vector<std::string>& settings) {
  return test::scenario_with(settings, kTrainingScenario);
}

training::TrainingSetup setup_of(const Scenario& scenario) {
  return dynamic_cast<const training::TrainingJob&>(*scenario.simulation.jobs[0].workload).setup();
}

Scenario with_config(std::string_view json) {
  const test::ScratchFolder folder;
  return training_with({"job.0.model=" + folder.write("config.json", json).string()});
}

/// A small dense model's keys, and `more`.
std::string config_and(std::string_view more) {
  return fmt::format(R"({{"hidden_size": 64, "num_hidden_layers": 6, "num_attention_heads": 8,
                         "intermediate_size": 100, "vocab_size": 1000, {}}})",
                     more);
}

training::Model model_with(std::string_view more) {
  return setup_of(with_config(config_and(more))).model;
}

TEST(ConfigFile, TakesNullForMissingAndObeysHeadDim) {
  const training::Model plain = model_with(R"("num_key_value_heads": null, "head_dim": null)");
  EXPECT_EQ(plain.parameters(), 2 * 1000 * 64 + 6 * (4 * 64 * 64 + 3 * 64 * 100));
  const training::Model wide =
      model_with(R"("num_key_value_heads": 2, "head_dim": 32, "tie_word_embeddings": true)");
  EXPECT_EQ(wide.parameters(), 1000 * 64 + 6 * (2 * 64 * 32 * (8 + 2) + 3 * 64 * 100));
}

TEST(ConfigFile, ReadsGpt2sNamesAndNestedTextModels) {
  const training::Model gpt = setup_of(with_config(R"({"model_type": "gpt2", "n_embd": 768,
      "n_layer": 12, "n_head": 12, "n_inner": null, "vocab_size": 50257})"))
                                  .model;
  EXPECT_EQ(gpt.parameters(), 50257 * 768 + 12 * 12 * 768 * 768);
  const std::string nested = fmt::format(R"({{"hidden_size": 7, "text_config": {}}})",
                                         config_and(R"("hidden_act": "relu2")"));
  const training::Model model = setup_of(with_config(nested)).model;
  EXPECT_EQ(model.hidden, 64);
  EXPECT_FALSE(model.gated);
}

TEST(ConfigFile, TakesWordsInAnyCase) {
  EXPECT_TRUE(model_with(R"("hidden_act": "SiLU ")").gated);
  EXPECT_TRUE(model_with(R"("model_type": "Gemma2")").tied);
}

/// Returns each layer's dense width, negated if it has experts.
std::vector<int> widths_of(const training::Model& model) {
  std::vector<int> widths;
  for (int layer = 0; layer < model.layers; ++layer) {
    widths.push_back(model.kinds[model.kind_of(layer)].ffn * (model.has_experts(layer) ? -1 : 1));
  }
  return widths;
}

TEST(ConfigFile, FindsEachFamilysExperts) {
  const auto mixtral = model_with(R"("num_local_experts": 4, "num_experts_per_tok": 2)");
  EXPECT_EQ(mixtral.experts->ffn, 100);
  EXPECT_THAT(widths_of(mixtral), testing::Each(0));

  const auto qwen = model_with(R"("num_experts": 8, "num_experts_per_tok": 2,
      "moe_intermediate_size": 10, "shared_expert_intermediate_size": 30,
      "decoder_sparse_step": 2, "mlp_only_layers": [3])");
  EXPECT_THAT(widths_of(qwen), ElementsAre(100, -30, 100, 100, 100, -30));

  const training::Model deepseek = model_with(R"("n_routed_experts": 16, "num_experts_per_tok": 4,
      "moe_intermediate_size": 10, "n_shared_experts": 2, "first_k_dense_replace": 1,
      "moe_layer_freq": 2, "n_group": 4, "topk_group": 2, "q_lora_rank": null, "kv_lora_rank": 16,
      "qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 6)");
  EXPECT_EQ(deepseek.experts->top_groups, 2);
  EXPECT_THAT(widths_of(deepseek), ElementsAre(100, 100, -20, 100, -20, 100));
  EXPECT_EQ(deepseek.dense_parameters(0),
            64 * 8 * 12 + 64 * 20 + 16 * 8 * 14 + 8 * 6 * 64 + 3 * 64 * 100);
}

TEST(ConfigFile, PublishedFilesMatchTheBuiltInModels) {
  const std::filesystem::path folder = test::outside_data("models");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "outside data is absent";
  for (const auto& [file, name] : {std::pair{"deepseek-ai--DeepSeek-V3.json", "deepseek-v3"},
                                   {"Qwen--Qwen3-235B-A22B.json", "qwen3-235b-a22b"},
                                   {"mistralai--Mixtral-8x7B-v0.1.json", "mixtral-8x7b"},
                                   {"meta-llama--Meta-Llama-3.1-405B.json", "llama3.1-405b"}}) {
    const auto read = setup_of(training_with({"job.0.model=" + (folder / file).string()})).model;
    const auto known = setup_of(training_with({std::string("job.0.model=") + name})).model;
    EXPECT_EQ(read.parameters(), known.parameters()) << name;
    EXPECT_EQ(read.flops_per_token(4096), known.flops_per_token(4096)) << name;
  }
}

TEST(ConfigFile, NamesWhatIsWrong) {
  const auto refusal = [](std::string_view json) {
    return test::refusal_of([&] { with_config(json); });
  };
  EXPECT_THAT(refusal(R"({"dim": 7168, "n_layers": 61})"), HasSubstr("maker's own format"));
  EXPECT_THAT(refusal(config_and(R"("moe_num_experts": 64)")), HasSubstr("has moe_num_experts"));
  EXPECT_THAT(refusal("[1]"), HasSubstr("config.json: has no hidden_size"));
  EXPECT_THAT(refusal(config_and(R"("num_key_value_heads": 3)")), HasSubstr("must divide the 8"));
  EXPECT_THAT(refusal(config_and(R"("head_dim": -1)")), HasSubstr("head_dim = -1 must be"));
  EXPECT_THAT(refusal(config_and(R"("num_experts": 4, "num_experts_per_tok": 5)")),
              HasSubstr("num_experts_per_tok = 5"));
  EXPECT_THAT(with_config(config_and(R"("layer_types": ["sliding_attention"])")).findings.warnings,
              ElementsAre(HasSubstr("costed as full")));
}

TEST(TrainingKeys, ATableOfDimensionsIsAModel) {
  const Scenario scenario = training_with(
      {"job.0.model={layers=61,hidden=7168,heads=128,head_dim=192,ffn=18432,vocabulary=129280,"
       "latent={query_rank=1536,kv_rank=512,rope_dim=64,value_dim=128},"
       "experts={count=256,top_k=8,ffn=2048,shared_ffn=2048,dense_layers=3}}"});
  EXPECT_NEAR(setup_of(scenario).model.parameters() / 1e9, 671.03, 0.006);
}

TEST(TrainingKeys, WhatDoesNotDivideIsRefusedWithItsMend) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"job.0.pp=3"}, "job.0.pp = 3 makes tp x cp x pp = 1 x 1 x 3 = 3, which does not divide"},
      {{"job.0.tp=64"}, "does not divide the model's 32 attention heads"},
      {{"job.0.global_batch=100"}, "write a multiple of 64, such as 128"},
      {{"job.0.cp=2", "job.0.sequence=4097"}, "does not divide the sequence"},
      {{"job.0.dp=2"}, "must be 64"},
      {{"job.0.ep=2"}, "the model has none"},
      {{"job.0.model=mixtral-8x7b", "job.0.ep=16"}, "does not divide the model's 8 experts"},
      {{"job.0.pp=8", "job.0.interleave=5"}, "40 chunks of the model's 32 layers"},
      {{"job.0.pp=2", "job.0.stage_layers=[16,15]"}, "that sum to 32"},
      {{"job.0.model=llama3.1-7b"}, "did you mean"},
      {{"job.0.precision=bf16"}, R"(write dtype = "bf16")"},
      {{"node.gpu=a100", "job.0.dtype=fp8"}, "needs FP8 units"},
      {{"job.0.sharding=none", "job.0.algorithm=in-switch"}, "job.0.algorithm"},
      {{"job.0.steps=100000", "job.0.global_batch=1048576"}, "days of work"},
      {{"job.0.prompt=8"}, "does not apply"}};
  for (const auto& [settings, message] : cases) {
    const std::vector<std::string>& given = settings;
    EXPECT_THAT(test::refusal_of([&] { training_with(given); }), HasSubstr(message));
  }
}

TEST(TrainingKeys, RecomputesNoMoreThanMemoryDemands) {
  EXPECT_EQ(setup_of(training_with({})).recompute, training::Recompute::kNone);
  const Scenario longer = training_with({"job.0.sequence=32768"});
  EXPECT_EQ(setup_of(longer).recompute, training::Recompute::kFull);
  EXPECT_THAT(longer.findings.warnings, IsEmpty());
  EXPECT_THAT(training_with({"job.0.sequence=32768", "job.0.recompute=none"}).findings.warnings,
              ElementsAre(HasSubstr(R"(write recompute = "full")")));
  EXPECT_THAT(training_with({"job.0.model=llama3.1-405b"}).findings.warnings,
              ElementsAre(HasSubstr("will not fit in memory")));
}

TEST(Precision, BetweenSitesIsWarnedOfInAnyJobThatHasOneSite) {
  for (const std::string_view job :
       {R"(kind="collective",size="1MB")", R"(kind="inference",model="llama3.1-8b",prompt=16)",
        R"(kind="training",model="llama3.1-8b",sequence=1024,global_batch=64)"}) {
    const auto warnings_on = [&](std::string_view gpus) {
      return training_with(
                 {"sites.distance=1km",
                  fmt::format(R"(job=[{{{},placement="{}",precision="fp8-between-sites"}}])", job,
                              gpus)})
          .findings.warnings;
    };
    const auto warns = testing::Contains(HasSubstr("the job is in one site"));
    EXPECT_THAT(warnings_on("32-63"), warns) << job;
    EXPECT_THAT(warnings_on("0-63"), testing::Not(warns)) << job;
  }
}

}  // namespace
}  // namespace sennit::scenario
