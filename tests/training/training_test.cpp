#include <set>
#include <tuple>

#include <gmock/gmock.h>

#include "training/chunks.h"
#include "training/layer_costs.h"
#include "training/memory.h"
#include "training/named_schedule.h"

namespace sennit::training {
namespace {

const Model& model_named(std::string_view name) {
  return *std::ranges::find(known_models(), name, &Model::name);
}

TEST(Models, HaveTheParametersThatTheirMakersQuote) {
  const std::vector<std::tuple<std::string_view, double, double>> billions = {
      {"llama3.1-8b", 8.03, 8.03},
      {"llama3.1-70b", 70.55, 70.55},
      {"llama3.1-405b", 405.85, 405.85},
      {"gpt3-175b", 174.58, 174.58},
      {"nemotron4-15b", 15.63, 15.63},
      {"mixtral-8x7b", 46.70, 12.88},
      {"mixtral-8x22b", 140.62, 39.15},
      {"qwen3-235b-a22b", 235.09, 22.19},
      {"deepseek-v3", 671.03, 37.55},
      {"qwen3-30b-a3b", 30.53, 3.35},
      {"kimi-k2", 1026.41, 32.86},
      {"gpt-oss-120b", 116.83 - 0.04, 5.71}};  // Less its experts' biases.
  ASSERT_EQ(billions.size(), known_models().size());
  for (const auto& [name, total, active] : billions) {
    EXPECT_NEAR(model_named(name).parameters() / 1e9, total, 0.006) << name;
    EXPECT_NEAR(model_named(name).active_parameters() / 1e9, active, 0.006) << name;
  }
}

TEST(Models, CountFlopsAsMegatronsFormulaDoes) {
  const double layers = 96;
  const double hidden = 12288;
  EXPECT_DOUBLE_EQ(
      model_named("gpt3-175b").flops_per_token(2048),
      72 * layers * hidden * hidden * (1 + 2048 / (6 * hidden) + 51200 / (12 * layers * hidden)));
}

TEST(Grid, GroupsOfAnAxisShareOutTheRanks) {
  const ParallelGrid grid{
      .tp = 2, .cp = 3, .dp = 4, .pp = 3, .ep = 4, .expert_tp = 1, .replicas = 2};
  for (const ParallelAxis axis :
       {ParallelAxis::kTensor, ParallelAxis::kContext, ParallelAxis::kData,
        ParallelAxis::kExpertTensor, ParallelAxis::kExpert, ParallelAxis::kShard,
        ParallelAxis::kReplica, ParallelAxis::kExpertShard, ParallelAxis::kExpertReplica}) {
    std::set<std::pair<int, int>> seen;
    for (Rank rank = 0; rank < grid.ranks(); ++rank) {
      const Group group = grid.group_of(axis, rank);
      EXPECT_EQ(group.rank_of(group.member_of(rank)), rank);
      for (int member = 0; member < group.size; ++member) {
        EXPECT_EQ(grid.group_of(axis, group.rank_of(member)), group);
        EXPECT_EQ(grid.group_index(axis, group.rank_of(member)), grid.group_index(axis, rank));
      }
      seen.emplace(grid.stage_of(rank), grid.group_index(axis, rank));
    }
    EXPECT_EQ(std::ssize(seen) * grid.size_of(axis), grid.ranks());
  }
}

TEST(Schedule, GivesTheEndsFewerLayersOnlyWhereTheyDoNotDivide) {
  EXPECT_THAT(split_layers(model_named("llama3.1-70b"), 8192, 20), testing::Each(4));
  std::vector<int> metas(16, 8);
  metas.front() = metas.back() = 7;
  EXPECT_EQ(split_layers(model_named("llama3.1-405b"), 8192, 16), metas);
  // Meta's interleaved chunks: the embedding and the output layer each have one to themselves.
  std::vector<int> alone(128, 1);
  alone.front() = alone.back() = 0;
  EXPECT_EQ(split_layers(model_named("llama3.1-405b"), 8192, 128), alone);
  // At this length attention dwarfs the output layers, and only the prediction layer counts.
  EXPECT_THAT(split_layers(model_named("deepseek-v3"), 131'072, 8),
              testing::ElementsAre(7, 8, 8, 8, 8, 8, 8, 6));
}

TrainingSetup gpt3_setup() {
  TrainingSetup setup{{.model = model_named("gpt3-175b"), .grid = {.tp = 8, .dp = 4, .pp = 8}}};
  setup.schedule = schedule_named("1f1b");
  setup.sequence = 2048;
  setup.global_batch = 256;
  setup.chunk_layers = split_layers(setup.model, 2048, 8);
  setup.software.attention_kernel = AttentionKernel::kUnfused;
  setup.software.recompute_modules.set(kAttention);
  return setup;
}

// Korthikanti et al., table 2, less their dropout masks. The first stage holds a pipeline's worth
// of micro-batches, so 96 layers, and one more layer is at work.
TEST(Memory, ActivationsFollowThePublishedFormulas) {
  TrainingSetup setup = gpt3_setup();
  const double sbh = 2048.0 * 12288;
  const double scores = 5.0 * 96 * 2048 / 12288 / 8;
  const double plain = sbh * (8 + 24.0 / 8 + scores);
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).activations, 97 * plain);
  setup.recompute = Recompute::kFull;
  EXPECT_DOUBLE_EQ(memory_usage_by_stage(setup).front().activations, 96 * 2 * sbh + plain);
  setup.recompute = Recompute::kSelective;
  setup.software.sequence_parallel = true;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).activations, 97 * sbh * 32 / 8 + sbh * scores);
}

// Each of 8 stages has 12 layers, and 64 micro-batches pass through it.
TEST(Memory, GPipeHoldsEveryMicroBatchWhereOneFOneBHoldsAPipelinesWorth) {
  TrainingSetup setup = gpt3_setup();
  const double one_layer = memory_usage_of(setup).activations / (8 * 12 + 1);
  setup.schedule = schedule_named("gpipe");
  EXPECT_NEAR(memory_usage_by_stage(setup).front().activations / one_layer, 64 * 12 + 1, 1e-6);
}

TEST(Memory, WeightsFollowZerosStages) {
  TrainingSetup setup = gpt3_setup();
  const double held = (12 * 12 * 12288.0 + 51200) * 12288 / 8;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).weights, 16 * held);
  setup.software.sharding = Sharding::kOptimizer;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).weights, (4 + 12.0 / 4) * held);
  setup.software.sharding = Sharding::kFull;
  setup.reshards = true;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).weights, 16.0 / 4 * held);
  setup.grid.replicas = 2;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).weights, 16.0 / 2 * held);
}

TEST(Memory, RecomputingHalfTheLayersSavesHalfAsMuch) {
  TrainingSetup setup = gpt3_setup();
  const double none = memory_usage_of(setup).activations;
  setup.recompute = Recompute::kFull;
  const double all = memory_usage_by_stage(setup).front().activations;
  setup.recompute_layers = 6;
  EXPECT_DOUBLE_EQ(memory_usage_of(setup).activations, (none + all) / 2);
}

/// A GPU of 1 PFLOP/s in BF16 and 1 TB/s, whose kernels reach those peaks.
Deployment on_a_perfect_gpu() {
  return {.model = model_named("gpt3-175b"),
          .node = {.flops = 1e15, .fp8_flops = 2e15, .fp4_flops = 4e15, .memory_rate = 8000_Gbps}};
}

TEST(Kernels, AProductTakesItsFlopsIfItIsLargeAndItsWeightsIfItIsThin) {
  const Deployment deployment = on_a_perfect_gpu();
  const KernelModel kernels(deployment);
  EXPECT_NEAR(kernels.gemm({1e5, 1e5, 1e5}).seconds, 2, 0.002);
  EXPECT_NEAR(kernels.gemm({1e5, 1e5, 1e5, Dtype::kMxfp8}).seconds, 1, 0.002);
  EXPECT_NEAR(kernels.gemm({1e5, 1e5, 1e5, Dtype::kNvfp4}).seconds, 0.5, 0.002);
  EXPECT_NEAR(kernels.gemm({1, 1e5, 1e5}).seconds, 0.02, 1e-5);
}

TEST(Kernels, AWindowOfAHundredthTakesAFiftiethOfCausalAttention) {
  const Deployment deployment = on_a_perfect_gpu();
  const KernelModel kernels(deployment);
  const Batch batch{.queries = 1e6, .keys = 1e6};
  // Half of 10^12 scores, for each of 10 heads, at 4 x 128 FLOPs.
  EXPECT_NEAR(kernels.fused_attention({10, 10, 128, 128}, batch).seconds, 2.56, 0.001);
  EXPECT_NEAR(kernels.fused_attention({10, 10, 128, 128, {.window = 10'000}}, batch).seconds,
              2.56 / 50, 0.001);
}

}  // namespace
}  // namespace sennit::training
