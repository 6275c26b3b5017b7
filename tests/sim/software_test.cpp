#include "scenario/json.h"
#include "scenario/presets.h"
#include "sim/small_training.h"
#include "support/errors.h"
#include "support/files.h"

namespace sennit::sim::test {
namespace {

double step_of(const Settings& settings) { return to_seconds(train(settings).step); }

std::string refusal_of_training(const Settings& settings) {
  return sennit::test::refusal_of([&] { scenario_with(settings, kSmallTraining); });
}

TEST(Software, ASlowHostSetsTheSamePaceForAnyMicroBatch) {
  const Settings slow{"job.0.placement=0", "software.launch=5ms"};
  const TrainingResult one = train(slow);
  EXPECT_NEAR(step_of(slow + "job.0.micro_batch=2") / to_seconds(one.step), 0.5, 0.001);
  EXPECT_NEAR(step_of(slow + "software.launch=10ms") / to_seconds(one.step), 2, 0.002);
  EXPECT_NEAR(to_seconds(one.step - one.losses.host) / step_of({"job.0.placement=0"}), 1, 1e-6);
}

TEST(Software, AQuickHostRunsAheadOfTheGpu) {
  EXPECT_NEAR(
      step_of({"job.0.placement=0", "software.launch=10us"}) / step_of({"job.0.placement=0"}), 1,
      1e-4);
}

TEST(Software, EachCollectiveBetweenNodesWaitsForItsLastMember) {
  for (const char* engine : {"engine=flow", "engine=packet"}) {
    const Settings spread{engine, "job.0.sequence=16", "job.0.placement=0,4,8,12", "job.0.tp=4",
                          "job.0.global_batch=1"};
    // Eight collectives a layer and four for the vocabulary, among members that double twice.
    const double waits = (8 * 16 + 4) * 2 * 1e-3;
    EXPECT_NEAR(step_of(spread + "software.fabric_call=1ms") - step_of(spread), waits, waits / 100);
  }
  const Settings inside{"job.0.placement=0-3", "job.0.tp=4"};
  EXPECT_EQ(step_of(inside + "software.fabric_call=1ms"), step_of(inside));
}

TEST(Software, GradientsAtHalfTheirSpeedTakeTwiceAsLongAndBlameTheNetwork) {
  const Settings replicas{"job.0.placement=0,4,8,12", "job.0.overlap.data=false"};
  const TrainingResult slow = train(replicas + "software.fabric_speed=0.5");
  EXPECT_NEAR(part(slow, Purpose::kData) / part(train(replicas), Purpose::kData), 2, 0.03);
  EXPECT_NEAR(to_seconds(slow.losses.network), part(slow, Purpose::kData), 1e-6);
}

TEST(Software, HiddenTrafficTakesItsShareFromTheComputeBesideIt) {
  const Settings sharded{"job.0.placement=0,4,8,12", "job.0.sharding=full", "job.0.micro_batch=4"};
  const double hidden = step_of(sharded + "job.0.overlap.data=false") - step_of(sharded);
  EXPECT_NEAR((step_of(sharded + "software.interference=0.25") - step_of(sharded)) / hidden, 0.25,
              0.02);
}

TEST(Software, HybridShardingSendsOnlyOneSumOfEachShardBetweenNodes) {
  const TrainingResult hybrid =
      train({"job.0.sharding=full", "job.0.global_batch=64", "job.0.algorithm=ring",
             "job.0.shard_replicas=4", "job.0.overlap.data=false", "fabric.link_rate=1Gbps"});
  // Each GPU all-reduces a quarter of the 16-bit gradients with three others.
  EXPECT_NEAR(
      to_seconds(hybrid.losses.network) / wire_seconds(kSmallParameters * 2 / 4 * 2 * 3 / 4, 1),
      1.02, 0.02);
}

TEST(Software, APipelineGathersItsShardsOnceAStep) {
  const Settings stages{"job.0.placement=0,4,8,12", "job.0.pp=2"};
  const double once = step_of(stages + "job.0.sharding=optimizer");
  EXPECT_EQ(step_of(stages + "job.0.sharding=full"), once);
  const TrainingResult each = train(stages + "job.0.sharding=full" + "job.0.reshard=true");
  EXPECT_GT(to_seconds(each.step), once);
  EXPECT_LT(each.model.memory, train(stages + "job.0.sharding=full").model.memory);
}

TEST(Software, ContextParallelismByAllToAllSendsEachTokenFourTimesALayer) {
  const Settings context{"job.0.placement=0,4,8,12", "job.0.cp=4",
                         "job.0.global_batch=1",     "job.0.context_exchange=all-to-all",
                         "node.p2p.fabric_rate=1",   "job.0.overlap.data=false"};
  // Queries, keys, values and outputs, in each pass, from a quarter of the tokens to three peers.
  const double expected = wire_seconds(16 * 2 * 4 * kBoundaryBytes / 4 * 3 / 4, 400);
  EXPECT_THAT(part(train(context), Purpose::kContext) / expected, between(1, 1.4));
  EXPECT_THAT(refusal_of_training(
                  {"job.0.model.heads=2", "job.0.cp=4", "job.0.context_exchange=all-to-all"}),
              HasSubstr("does not divide the 2 heads"));
}

TEST(Software, AWindowPassesOnlyItsOwnKeysRoundTheRing) {
  const Settings ring{"job.0.placement=0,4,8,12",
                      "job.0.cp=4",
                      "job.0.global_batch=1",
                      "job.0.sequence=65536",
                      "job.0.overlap={data=false,context=false}",
                      "fabric.link_rate=10Gbps",
                      "job.0.recompute=none"};
  // A rank takes 4,096 tokens of keys, where full attention takes three quarters of 65,536.
  EXPECT_NEAR(part(train(ring + "job.0.model.window=4096"), Purpose::kContext) /
                  part(train(ring), Purpose::kContext),
              1.0 / 12, 0.005);
}

TEST(Software, WithoutSequenceParallelismEveryTensorRankDispatchesEveryToken) {
  const Settings experts{kWithExperts,          "job.0.tp=4",           "job.0.ep=16",
                         "job.0.expert_tp=1",   "job.0.global_batch=4", "job.0.micro_batch=1",
                         "job.0.sequence=16384"};
  EXPECT_NEAR(part(train(experts + "job.0.sequence_parallel=false"), Purpose::kExpert) /
                  part(train(experts), Purpose::kExpert),
              4, 0.15);
}

TEST(Software, EachLayerWaitsForItsOwnBusiestExperts) {
  const Settings experts{kWithExperts, "job.0.placement=0,4,8,12", "job.0.ep=4",
                         "job.0.global_batch=4"};
  const double even = step_of(experts);
  const TrainingResult skewed = train(experts + "job.0.expert_skew=2");
  EXPECT_NEAR(step_of(experts + "job.0.expert_skew=[1,2]") / (even + to_seconds(skewed.step)), 0.5,
              0.005);
  EXPECT_NEAR(step_of(experts + "job.0.expert_skew=2" + "job.0.merge_layers=true") /
                  to_seconds(skewed.step),
              1, 0.02);
  EXPECT_THAT(step_of(experts + "job.0.expert_skew=natural"),
              between(1.01 * even, to_seconds(skewed.step)));
  // Waiting for a busy GPU is uneven work, and no fault of the network's.
  const TrainingResult fast = train(experts + "job.0.expert_skew=2" + "fabric.link_rate=100Tbps");
  EXPECT_EQ(fast.limited_by(), "imbalance");
}

TEST(Software, RecomputationAddsUpByLayerAndByModule) {
  const Settings alone{"job.0.placement=0"};
  const auto repeated = [&](const Settings& more) {
    Settings all = alone;
    all.insert(all.end(), more.begin(), more.end());
    return step_of(all) - step_of(alone + "job.0.recompute=none");
  };
  const double full = repeated({"job.0.recompute=full"});
  EXPECT_NEAR(repeated({"job.0.recompute=full", "job.0.recompute_layers=4"}), full / 4, 1e-9);
  double parts = 0;
  for (const std::string module : {"norms", "attention", "projections", "mlp"}) {
    parts += repeated({"job.0.recompute=selective", "job.0.recompute_modules=" + module});
  }
  // Only the residual sums and RoPE belong to no module.
  EXPECT_THAT(parts / full, between(0.9, 1));
}

TEST(Software, NarrowerTypesAreFasterWhereTheGpuHasThem) {
  const Settings blackwell{"job.0.placement=0", "node.gpu=b200", "job.0.micro_batch=4"};
  EXPECT_LT(step_of(blackwell + "job.0.dtype=mxfp8"), step_of(blackwell));
  EXPECT_LT(step_of(blackwell + "job.0.dtype=nvfp4"), step_of(blackwell + "job.0.dtype=mxfp8"));
  EXPECT_THAT(refusal_of_training({"job.0.dtype=mxfp8"}), HasSubstr("which h100 lacks"));
  EXPECT_THAT(refusal_of_training({"job.0.dtype=nvfp4"}), HasSubstr("needs FP4 units"));
}

TEST(Software, AnIncludedCopyOfAStackIsThatStack) {
  const sennit::test::ScratchFolder folder;
  const std::string job =
      R"(job=[{kind="training",model="mixtral-8x7b",sequence=512,global_batch=8,tp=2,ep=4}])";
  const auto trained = [&](const std::string& setting) {
    return *run(scenario_with({"engine=flow", "fabric.gpus=8", "node.gpus=4", job, setting})
                    .simulation)
                .jobs[0]
                .training;
  };
  for (const scenario::Preset& preset : scenario::presets()) {
    if (preset.folder() != "software") continue;
    const std::filesystem::path copy = folder.write("copy.toml", std::string(preset.text));
    const TrainingResult included = trained(fmt::format("include=[\"{}\"]", copy.string()));
    const TrainingResult named = trained(fmt::format("job.0.software={}", preset.name()));
    EXPECT_EQ(included.software, preset.name());
    EXPECT_EQ(included.step_range, named.step_range);
    EXPECT_EQ(included.model.memory, named.model.memory);
  }
}

TEST(Software, ATableThatAJobPassesOverIsWarnedOf) {
  const scenario::Scenario other = scenario_with({"job.0.software=nanotron"}, kSmallTraining);
  EXPECT_THAT(other.findings.warnings, testing::Contains(HasSubstr("[software] does not apply")));
  EXPECT_EQ(train({"software.name=mine", "job.0.software=mine"}).step, train({}).step);
  EXPECT_EQ(train({"software.name=nanotron"}).step, train({"software.stack=nanotron"}).step);
  EXPECT_GT(train({}).step_range[1], train({"software.stack=nemo"}).step_range[1]);
  EXPECT_THAT(refusal_of_training({"job.0.software=megatorn"}), HasSubstr("megatron"));
  EXPECT_THAT(refusal_of_training({"software.error.dense=[2,1]"}), HasSubstr("is no range"));
  EXPECT_THAT(refusal_of_training({R"(job.0.recompute_modules=["mpl"])"}), HasSubstr("mlp"));
  EXPECT_THAT(refusal_of_training({"job.0.shard_replicas=3"}), HasSubstr("does not divide the 16"));
}

TEST(Software, SettingsThatWouldDoNothingAreRefused) {
  EXPECT_THAT(
      refusal_of_training({"software.attention_kernel=unfused", "job.0.efficiency.attention=0.3"}),
      HasSubstr("is for fused kernels"));
  EXPECT_THAT(
      refusal_of_training({"job.0.context_exchange=all-to-all", "job.0.overlap.context=true"}),
      HasSubstr(R"(needs context_exchange = "ring")"));
  for (const std::string recompute : {"none", "full"}) {
    EXPECT_THAT(
        refusal_of_training({"job.0.recompute=" + recompute, "job.0.recompute_modules=mlp"}),
        HasSubstr(R"(applies only to recompute = "selective")"));
  }
  EXPECT_THAT(refusal_of_training({"job.0.recompute=none", "job.0.recompute_layers=2"}),
              HasSubstr("does not apply"));
  EXPECT_THAT(refusal_of_training({"node.tree_bias=2"}), HasSubstr("applies only to tuner"));
  EXPECT_THAT(scenario_with({"software.speed=0.5"}).findings.warnings,
              testing::Contains(HasSubstr("applies only to training jobs")));
}

TEST(Software, AStoredResultFollowsAFitUnlessItStatedAnEfficiency) {
  constexpr std::string_view kPlain = R"(
    engine = "flow"
    fabric = { gpus = 8, radix = 64, link_rate = "400Gbps" }
    node = { gpu = "h100" }
    job = [{ kind = "training", model = "llama3.1-8b", sequence = 4096, global_batch = 8 }])";
  const auto step = [](const Settings& settings, std::string_view text) {
    return run(scenario_with(settings, text).simulation).jobs[0].training->step;
  };
  const auto stored = [&](const Settings& settings) {
    return scenario::print_json(scenario_with(settings, kPlain).resolved);
  };
  const Settings fit{"software.speed=0.5"};
  const std::string stated = "job.0.efficiency.matmul=0.3";
  EXPECT_EQ(step({}, stored({})), step({}, kPlain));
  EXPECT_EQ(step(fit, stored({})), step(fit, kPlain));
  EXPECT_GT(step(fit, kPlain), step({}, kPlain));
  EXPECT_EQ(step(fit, stored({stated})), step(fit + stated, kPlain));
  EXPECT_EQ(step({stated}, stored({})), step({stated}, kPlain));
  EXPECT_THAT(scenario_with(fit, stored({stated})).findings.warnings,
              testing::Contains(HasSubstr("takes the place of the speeds in [software]")));
}

TEST(Software, TheEvidenceSaysWhereTheRangeIsFrom) {
  const auto evidence = [](const Settings& settings) { return train(settings).model.evidence; };
  EXPECT_THAT(evidence({}), HasSubstr("on stacks that were not named"));
  EXPECT_THAT(evidence({"software.stack=torchtitan", "software.name=mine"}),
              HasSubstr("on torchtitan"));
  EXPECT_THAT(evidence({"software.error.dense=[0.5,2]"}), HasSubstr("[software.error]"));
  const std::string stored = scenario::print_json(scenario_with({}, kSmallTraining).resolved);
  EXPECT_EQ(run(scenario_with({}, stored).simulation).jobs[0].training->model.evidence,
            evidence({}));
}

TEST(Software, TheRangeIsThatOfRunsLikeTheJob) {
  const Settings ranges{
      "software.error={dense=[0.9,1.1],experts=[0.8,1.2],"
      "tensor_between_nodes=[0.7,1.3],unknown=[0.95,2]}"};
  const auto ends = [](const TrainingResult& result) {
    const double step = to_seconds(result.step);
    return std::pair(std::round(100 * to_seconds(result.step_range[0]) / step),
                     std::round(100 * to_seconds(result.step_range[1]) / step));
  };
  const TrainingResult dense = train(ranges);
  EXPECT_EQ(ends(dense), std::pair(90.0, 110.0));
  EXPECT_FALSE(dense.model.is_extrapolated) << dense.model.evidence;
  EXPECT_EQ(ends(train(ranges + kWithExperts)), std::pair(80.0, 120.0));
  EXPECT_EQ(ends(train(ranges + "job.0.tp=8")), std::pair(70.0, 130.0));
  const TrainingResult unmeasured = train(ranges + "node.gpu=mi300x");
  EXPECT_EQ(ends(unmeasured), std::pair(90.0, 200.0));
  EXPECT_THAT(unmeasured.model.evidence, HasSubstr("none had mi300x GPUs"));
}

}  // namespace
}  // namespace sennit::sim::test
