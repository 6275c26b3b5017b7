#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/strings.h"
#include "scenario/json.h"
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

Scenario on_one_node(const std::string& model) {
  return training_with({"fabric.gpus=8", "job.0.global_batch=8", "job.0.model=" + model});
}

training::Model model_of(const std::string& model) { return setup_of(on_one_node(model)).model; }

Scenario with_config(std::string_view json) {
  const test::ScratchFolder folder;
  return on_one_node(folder.write("config.json", json).string());
}

constexpr std::string_view kSmallConfig = R"({"hidden_size": 64, "num_hidden_layers": 6,
    "num_attention_heads": 8, "intermediate_size": 100, "vocab_size": 1000, "model_type": "llama",
    "note": "\" NaN", "limits": [-Infinity, NaN, Infinity]})";

TEST(ConfigFile, IsFoundInItsFolderAndMayHoldPythonsInfinity) {
  const test::ScratchFolder folder;
  const std::string path = folder.path().string();
  EXPECT_THAT(test::refusal_of([&] { model_of(path); }), HasSubstr("is a folder"));
  folder.write("config.json", "\xEF\xBB\xBF" + std::string(kSmallConfig));
  EXPECT_EQ(model_of(path).parameters(), 2 * 1000 * 64 + 6 * (4 * 64 * 64 + 3 * 64 * 100));
}

TEST(ConfigFile, PublishedFilesMatchTheBuiltInModels) {
  const std::filesystem::path folder = test::outside_data("models");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "outside data is absent";
  for (const auto& [file, name] : {std::pair{"deepseek-ai--DeepSeek-V3.json", "deepseek-v3"},
                                   {"Qwen--Qwen3-235B-A22B.json", "qwen3-235b-a22b"},
                                   {"qwen3-30B-A3B.json", "qwen3-30b-a3b"},
                                   {"moonshotai--Kimi-K2-Instruct.json", "kimi-k2"},
                                   {"openai--gpt-oss-120b.json", "gpt-oss-120b"},
                                   {"mistralai--Mixtral-8x7B-v0.1.json", "mixtral-8x7b"},
                                   {"meta-llama--Meta-Llama-3.1-405B.json", "llama3.1-405b"}}) {
    training::Model read = model_of((folder / file).string());
    read.name = name;
    EXPECT_TRUE(read == model_of(name)) << name;
  }
}

TEST(ConfigFile, PublishedFilesHaveTheParametersThatTransformersCounts) {
  const std::filesystem::path folder = test::outside_data("models");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "outside data is absent";
  const std::string counts = test::contents_of(folder / "counts.tsv");
  const std::vector<std::string_view> rows = split(trim(counts), '\n');
  ASSERT_GT(rows.size(), 1);
  for (const std::string_view row : std::span(rows).subspan(1)) {
    const std::vector<std::string_view> cells = split(row, '\t');
    const training::Model model = model_of((folder / cells[0]).string());
    EXPECT_NEAR(model.parameters() / 1e9 / *to_number(cells[1]), 1, 0.01) << cells[0];
    EXPECT_NEAR(model.active_parameters() / 1e9 / *to_number(cells[2]), 1, 0.01) << cells[0];
  }
}

TEST(ModelTable, SaysWhatAConfigFileDoesAndSoDoesItsEcho) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {R"("model_type": "gemma4", "num_key_value_heads": 4, "head_dim": 8, "global_head_dim": 16,
          "sliding_window": 32, "sliding_window_pattern": 3, "attention_k_eq_v": true,
          "hidden_size_per_layer_input": 4)",
       R"(tied=true,layer_embedding=4,kv_heads=4,pattern=[0,0,1],
          kinds=[{window=32},{head_dim=16,keys_and_values="same"}])"},
      {R"("model_type": "nemotron_h", "hybrid_override_pattern": "M*-EME", "head_dim": 8,
          "mamba_num_heads": 16, "mamba_head_dim": 8, "ssm_state_size": 4, "n_routed_experts": 4,
          "num_experts_per_tok": 2, "moe_intermediate_size": 10, "moe_latent_size": 16,
          "moe_shared_expert_intermediate_size": 20)",
       R"(gated=false,experts={count=4,top_k=2,ffn=10,shared_ffn=20,latent=16},
          routed=false,pattern=[0,1,2,3,0,3],
          kinds=[{ffn=0,recurrence={kind="mamba2",heads=16,head_dim=8,groups=8,state=4,taps=4}},
                 {ffn=0},{mixer="none"},{mixer="none",routed=true}])"},
      {R"("model_type": "deepseek_v4", "head_dim": 16, "q_lora_rank": 12, "o_lora_rank": 6,
          "o_groups": 2, "compress_ratios": [0, 4, 128, 0, 4, 128], "index_topk": 9,
          "index_n_heads": 2, "index_head_dim": 4, "n_routed_experts": 4, "num_experts_per_tok": 2)",
       R"(streams=4,experts={count=4,top_k=2,shared_ffn=100},kv_heads=1,head_dim=16,window=128,
          keys_and_values="same",query_rank=12,output_rank=6,output_groups=2,
          kinds=[{},{compression=4,indexer={top_keys=9,heads=2,head_dim=4}},{compression=128}])"}};
  for (const auto& [config, table] : cases) {
    training::Model expected =
        setup_of(with_config(fmt::format(R"({{"hidden_size": 64, "num_hidden_layers": 6,
            "num_attention_heads": 8, "intermediate_size": 100, "vocab_size": 1000, {}}})",
                                         config)))
            .model;
    expected.name = "model";
    std::string setting =
        fmt::format("{{layers=6,hidden=64,heads=8,ffn=100,vocabulary=1000,{}}}", table);
    std::erase(setting, '\n');
    const Scenario scenario = on_one_node(setting);
    EXPECT_TRUE(setup_of(scenario).model == expected) << table;
    const Scenario echo =
        read_scenario(Document::parse({"echo.json", print_json(scenario.resolved)}, "."));
    EXPECT_TRUE(setup_of(echo).model == expected) << table;
  }
}

TEST(ModelTable, RefusesWhatNoLayerUses) {
  for (const auto& [keys, message] :
       {std::pair{"window=8,chunk=8", "chunk = 8 does not apply"},
        {"kinds=[{stride=4}]", "kinds.0.stride = 4 does not apply"},
        {"routed=true", "routed = true does not apply"},
        {"kinds=[{},{window=8}],pattern=[0]", "leaves out kind 1"},
        {"kinds=[{},{window=8}],pattern=[0,1,2]", "is out of range"},
        {"experts={count=4,top_k=1},routed=false", "is in no layer"},
        {R"(mixer="both",recurrence={kind="convolution",heads=64,state=4})",
         "state = 4 does not"}}) {
    const std::string table =
        fmt::format("{{layers=6,hidden=64,heads=8,ffn=100,vocabulary=1000,{}}}", keys);
    EXPECT_THAT(test::refusal_of([&] { model_of(table); }), HasSubstr(message));
  }
}

TEST(ModelTable, TensorParallelismMustDivideEveryKindsHeads) {
  EXPECT_THAT(
      test::refusal_of([] {
        training_with({"job.0.tp=4",
                       "job.0.model={layers=2,hidden=64,ffn=100,vocabulary=1000,kinds=[{heads=8},"
                       R"({recurrence={kind="linear",heads=6,head_dim=8,state=8}}]})"});
      }),
      HasSubstr("does not divide the model's 6 recurrent heads"));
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
  for (
      const std::string_view job :
      {R"(kind="collective",size="1MB")", R"(kind="inference",model="llama3.1-8b",prompt=16)",
       R"(kind="training",model="llama3.1-8b",sequence=1024,global_batch=64,algorithm="hierarchical")"}) {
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
