#include <numeric>

#include "sim/small_training.h"

namespace sennit::sim::test {
namespace {

TEST(Training, OneGpuAtItsPeakTakesItsFlops) {
  const TrainingResult result =
      train({"job.0.placement=0", "software.attention_kernel=unfused", "node.memory_rate=100Tbps",
             "software.attention_speed=1", "node.kernels={matmul_ramp=0,matmul_tail=0}",
             R"(job.0.efficiency={matmul=0.05,memory=1,kernel="0s"})", "job.0.recompute=none"});
  const double flops = 16 * 4096 * 6 * (16 * (kLayerParameters + 2 * 4096 * 4096));
  EXPECT_NEAR(to_seconds(result.step) / (flops / (0.05 * 989e12)), 1.015, 0.015);
  EXPECT_NEAR(result.mfu, 0.0495, 0.001);
  EXPECT_DOUBLE_EQ(result.tokens_per_second, 16 * 4096 / to_seconds(result.step));
  EXPECT_EQ(part(result, Purpose::kCompute), to_seconds(result.step));
}

TEST(Training, FullRecomputationAddsAForwardPass) {
  const Settings alone{"job.0.placement=0"};
  EXPECT_NEAR(to_seconds(train(alone + "job.0.recompute=full").step) /
                  to_seconds(train(alone + "job.0.recompute=none").step),
              4.0 / 3, 0.02);
}

TEST(Training, ThePipelinesBubbleComesOutAsTheTextbooks) {
  for (const int interleave : {1, 2, 4}) {
    const TrainingResult result =
        train({"job.0.tp=4", "job.0.pp=4", fmt::format("job.0.interleave={}", interleave)});
    const double expected = 3.0 / (16 * interleave);
    EXPECT_NEAR(to_seconds(result.breakdown.bubble) / part(result, Purpose::kCompute), expected,
                0.05 * expected);
  }
}

TEST(Training, ASlowFabricHidesNeitherTheBubbleNorTheTrafficInsideNodes) {
  const Settings grid{"job.0.tp=4", "job.0.pp=2", "job.0.interleave=2"};
  const TrainingResult fast = train(grid + "fabric.link_rate=100Tbps" + "fabric.link_delay=1ns");
  const TrainingResult slow = train(grid + "fabric.link_rate=10Gbps");
  EXPECT_GT(part(slow, Purpose::kData), part(slow, Purpose::kCompute));
  EXPECT_NEAR(to_seconds(slow.breakdown.bubble) / part(slow, Purpose::kCompute), 1.0 / (8 * 2),
              0.003);
  EXPECT_NEAR(part(slow, Purpose::kTensor) / part(fast, Purpose::kTensor), 1, 0.01);
  // With next to no fabric, the step is the bare one.
  EXPECT_LT(part(fast, Purpose::kData) + part(fast, Purpose::kPipeline),
            to_seconds(fast.step) / 1000);
}

TEST(Training, TheHeaviestStageSetsThePace) {
  const Settings pipeline{"job.0.tp=4", "job.0.pp=4"};
  const TrainingResult uneven = train(pipeline + "job.0.stage_layers=[3,3,7,3]");
  EXPECT_EQ(uneven.busiest_rank, 8);
  EXPECT_NEAR(part(uneven, Purpose::kCompute) / part(train(pipeline), Purpose::kCompute), 1.75,
              0.03);
}

TEST(Training, ASlowLinkBetweenStagesIsNamedAndCarriesEveryActivation) {
  const TrainingResult result = train({"job.0.placement=0,4", "job.0.pp=2", "job.0.global_batch=1",
                                       R"(fault=[{kind="slow",target="gpu4",rate="1Gbps"}])"});
  EXPECT_NEAR(part(result, Purpose::kPipeline), 2 * wire_seconds(kBoundaryBytes, 1), 1e-3);
  EXPECT_EQ(result.limited_by(), "network");
  EXPECT_THAT(result.slowest_link, testing::AnyOf(HasSubstr("gpu4"), HasSubstr("down4")));
  EXPECT_TRUE(result.model.is_extrapolated);
}

TEST(Training, GradientsTakeARingsTimeUnlessComputeHidesThem) {
  const Settings replicas{"job.0.placement=0,4,8,12", "job.0.algorithm=ring", "job.0.buckets=16",
                          "job.0.micro_batch=4", "job.0.global_batch=64"};
  const double ring = wire_seconds(2 * kSmallParameters * 2 * 3 / 4, 400);
  for (const char* sharding : {"job.0.sharding=none", "job.0.sharding=optimizer"}) {
    const Settings blocking = replicas + sharding + "job.0.overlap.data=false";
    EXPECT_NEAR(part(train(blocking), Purpose::kData) / ring, 1.04, 0.04);
    EXPECT_NEAR(part(train(replicas + sharding), Purpose::kData) / ring, 1.0 / 16, 0.02);
  }
  // Each of four micro-batches gathers twice and scatters once.
  const Settings sharded = replicas + "job.0.sharding=full";
  EXPECT_NEAR(part(train(sharded + "job.0.overlap.data=false"), Purpose::kData) / ring, 6.25, 0.25);
  EXPECT_LT(part(train(sharded), Purpose::kData), ring / 4);
}

TEST(Training, TensorParallelismBetweenNodesIsSentLayerByLayer) {
  const Settings spread{"job.0.placement=0,4", "job.0.tp=2", "job.0.global_batch=1"};
  // Four all-reduces a layer, and one for each end of the model.
  const double expected = wire_seconds((4 * 16 + 2) * kBoundaryBytes, 400);
  const double by_layer = part(train(spread), Purpose::kTensor);
  EXPECT_NEAR(by_layer / expected, 1.06, 0.06);
  EXPECT_NEAR(part(train(spread + "job.0.merge_layers=true"), Purpose::kTensor) / by_layer, 1,
              0.02);
}

TEST(Training, ExpertsGetEachCopyOfATokenOrOneForEachNode) {
  const Settings experts{
      kWithExperts,           "job.0.placement=0,4,8,12", "job.0.ep=4",
      "job.0.global_batch=4", "job.0.overlap.data=false", "node.p2p.fabric_rate=1"};
  const double one_copy = wire_seconds(16 * 4 * kBoundaryBytes * 3 / 4, 400);
  const TrainingResult even = train(experts);
  EXPECT_NEAR(part(even, Purpose::kExpert) / one_copy, 4.1, 0.1);
  // Four picks of 16 miss a node's four experts in C(12, 4) = 495 ways of C(16, 4) = 1,820.
  const Settings deep = experts + "job.0.dispatch=deepep";
  EXPECT_NEAR(part(train(deep), Purpose::kExpert) / one_copy, 4 * (1 - 495.0 / 1820) + 0.1, 0.1);
  EXPECT_NEAR(part(train(deep + "job.0.model.experts.top_groups=2"), Purpose::kExpert) / one_copy,
              2.1, 0.1);
  // The backward half, at least, has enough compute to hide behind.
  EXPECT_LT(part(train(experts + "job.0.overlap.expert=true"), Purpose::kExpert),
            part(even, Purpose::kExpert) / 2);

  const TrainingResult skewed = train(experts + "job.0.expert_skew=2");
  EXPECT_NEAR(part(skewed, Purpose::kExpert) / one_copy, 8.1, 0.2);
  // Experts are a little over half of the FLOPs.
  EXPECT_THAT(part(skewed, Purpose::kCompute) / part(even, Purpose::kCompute), between(1.3, 1.6));
}

TEST(Training, EveryMixOfParallelismFinishesAndItsPartsAddUp) {
  for (const Settings& mix : std::vector<Settings>{
           {"job.0.tp=2", "job.0.cp=2", "job.0.pp=2", "job.0.interleave=3"},
           {"job.0.pp=8", "job.0.interleave=2", "job.0.global_batch=22", "job.0.model.tied=true"},
           {"job.0.tp=8", "job.0.software=megatron-2021", "job.0.pp=2", "job.0.model.tied=true"},
           {"job.0.cp=8", "job.0.sharding=full", "job.0.pp=2", "job.0.interleave=2"},
           {"job.0.placement=1-12", "job.0.tp=2", "job.0.pp=3", "job.0.start=1s"},
           {kWithExperts, "job.0.tp=2", "job.0.ep=8", "job.0.expert_tp=1", "job.0.pp=2",
            "job.0.expert_skew=1.5", "job.0.global_batch=4"},
           {kWithExperts, "job.0.tp=2", "job.0.ep=2", "job.0.sharding=full"},
           {kWithExperts, "job.0.ep=8", "job.0.sharding=full", "job.0.shard_replicas=4",
            "job.0.expert_skew=natural", "job.0.software=nanotron"},
           {"job.0.pp=2", "job.0.interleave=9", "job.0.cp=4", "job.0.context_exchange=all-to-all",
            "job.0.shard_replicas=2", "job.0.software=torchtitan", "job.0.reshard=true"}}) {
    const JobResult job = run_training(mix + "job.0.steps=3").jobs[0];
    ASSERT_TRUE(job.time) << mix[0];
    const std::vector<Duration>& steps = job.training->step_times;
    ASSERT_EQ(steps.size(), 3);
    EXPECT_EQ(std::accumulate(steps.begin(), steps.end(), Duration()), *job.time);
    EXPECT_NEAR(to_seconds(steps[0]) / to_seconds(steps[2]), 1, 0.02);
    Duration sum{};
    for (const auto& [name, time] : job.training->breakdown.named()) {
      EXPECT_GE(time, 0s) << name;
      sum += time;
    }
    EXPECT_EQ(sum, job.training->step);
  }
}

TEST(Training, IsLimitedByItsLargestAvoidableLoss) {
  const std::vector<std::pair<std::string_view, Settings>> cases{
      {"compute", {"job.0.placement=0"}},
      {"recompute", {"job.0.placement=0", "job.0.recompute=full"}},
      {"host", {"job.0.placement=0", "software.launch=1ms"}},
      {"bubble", {"job.0.placement=0-3", "job.0.pp=4"}},
      {"imbalance", {"job.0.placement=0-3", "job.0.pp=4", "job.0.stage_layers=[3,3,7,3]"}},
      {"imbalance", {kWithExperts, "job.0.placement=0-3", "job.0.ep=4", "job.0.expert_skew=2"}},
      {"scale_up", {"job.0.placement=0-3", "job.0.tp=4"}},
      // Gradients that stay in their nodes are no fault of the fabric's, though the stages use it.
      {"scale_up",
       {"job.0.placement=0-7", "job.0.pp=2", "job.0.global_batch=64", "node.scale_up_rate=10GB/s"}},
      // It takes well under half of the step.
      {"network", {"job.0.placement=0,4", "job.0.overlap.data=false"}}};
  for (const auto& [limit, settings] : cases) {
    EXPECT_EQ(train(settings).limited_by(), limit) << settings.back();
  }
}

TEST(Training, WithoutItsLossesAStepIsOneGpusWorkSplitEvenly) {
  const TrainingResult alone = train({"job.0.placement=0", "job.0.recompute=none"});
  const TrainingResult spread =
      train({"job.0.placement=0,1,4,8", "job.0.pp=4", "job.0.recompute=full",
             "job.0.stage_layers=[3,3,7,3]", "fabric.link_rate=25Gbps"});
  Duration left = spread.step;
  for (const auto& [loss, time] : spread.losses.named()) left -= time;
  EXPECT_NEAR(to_seconds(left) / to_seconds(alone.step), 0.25, 0.001);
}

TEST(Training, AnOverlappedAllToAllDoesNotStarveThePipeline) {
  const Settings experts{"fabric.gpus=128",
                         "fabric.radix=64",
                         "job.0.pp=8",
                         "job.0.ep=16",
                         kWithExperts,
                         "job.0.global_batch=128",
                         "job.0.merge_layers=true",
                         "node.gpus=1"};
  const TrainingResult apart = train(experts);
  const TrainingResult together = train(experts + "job.0.overlap.expert=true");
  EXPECT_LT(together.step, apart.step);
  EXPECT_LT(part(together, Purpose::kPipeline), 2 * part(apart, Purpose::kPipeline));
}

TEST(Training, NoOverlapSlowsAStep) {
  for (const Settings& layout :
       std::vector<Settings>{{"job.0.pp=8", "job.0.tp=2", "job.0.global_batch=2"},
                             {"job.0.pp=4", "job.0.cp=2", "job.0.ep=4", "job.0.global_batch=4",
                              "job.0.sharding=none"},
                             {"job.0.pp=2", "job.0.ep=8", "job.0.expert_skew=1.3"},
                             {"job.0.tp=2", "job.0.cp=2", "job.0.ep=2", "job.0.sharding=full"}}) {
    for (const char* nodes : {"node.gpus=1", "node.gpus=4"}) {
      const Settings all = layout + nodes + kWithExperts + "job.0.expert_tp=1" +
                           "fabric.link_rate=100Gbps" + "software.interference=0.3" +
                           "job.0.overlap={tensor=0.5,context=true,expert=true,data=true}";
      const Duration overlapped = train(all).step;
      for (const std::string off : {"tensor=0", "context=false", "expert=false", "data=false"}) {
        EXPECT_LE(overlapped, scale(train(all + ("job.0.overlap." + off)).step, 1.01))
            << layout[0] << ' ' << nodes << ' ' << off;
      }
    }
  }
}

TEST(Training, IsCompleteOnlyOnceItsFlowsBetweenSitesAreAcknowledged) {
  for (const char* engine : {"engine=flow", "engine=packet"}) {
    const JobResult job =
        run_training({engine, "job.0.model={layers=4,hidden=256,heads=4,ffn=512,vocabulary=512}",
                      "job.0.sequence=128", "job.0.pp=4", "node.gpus=1", "sites.distance=10km"})
            .jobs[0];
    ASSERT_TRUE(job.time);
    EXPECT_EQ(job.completed_flows, job.flows) << engine;
  }
}

TEST(Training, TheEnginesAgree) {
  const Settings tiny{"job.0.model={layers=4,hidden=256,heads=4,ffn=1024,vocabulary=512}",
                      "job.0.sequence=512", "job.0.tp=2", "job.0.pp=2", "fabric.link_rate=25Gbps"};
  const TrainingResult packets = train(tiny + "engine=packet");
  const TrainingResult flows = train(tiny);
  EXPECT_NEAR(to_seconds(flows.step) / to_seconds(packets.step), 1, 0.1);
  EXPECT_EQ(flows.breakdown.parts[0] / 1us, packets.breakdown.parts[0] / 1us);
}

TEST(Training, AnUnfinishedJobHasNoStep) {
  const Result result = run_training({"time_limit=1ms"});
  EXPECT_EQ(result.status, Status::kTimeLimit);
  EXPECT_THAT(result.jobs[0].training->step_times, testing::IsEmpty());
}

InferenceResult serve(const Settings& settings) {
  Settings all{R"(node={gpus=8,gpu="mi300x"})",
               R"(job=[{kind="inference",model="llama3.1-70b",prompt=2048,batch=8,output=4}])"};
  all.insert(all.end(), settings.begin(), settings.end());
  return run_training(all).jobs[0].inference.value();
}

TEST(Inference, DecodingReadsTheWeightsAndTheCacheOnce) {
  const InferenceResult result = serve({R"(job.0.efficiency={memory=1,matmul=1,kernel="0s"})"});
  const double bytes = 2 * (69.5e9 + 8 * 2050.5 * 80 * 2 * 8 * 128) / 8;
  EXPECT_NEAR(to_seconds(result.token.breakdown.parts[0]) / (bytes / 5.3e12), 1.04, 0.04);
  EXPECT_DOUBLE_EQ(result.tokens_per_second, 2 * 8 / to_seconds(result.token.time));
}

TEST(Inference, DdaShortensDecodingAndFp8ThePrefill) {
  const InferenceResult usual = serve({});
  EXPECT_THAT(usual.token.algorithm, HasSubstr("dda"));
  EXPECT_LT(usual.token.time, serve({"job.0.algorithm=ring"}).token.time);
  EXPECT_LT(serve({"job.0.precision=fp8"}).prefill.time, usual.prefill.time);
}

TEST(Inference, TensorParallelismMayCrossNodes) {
  EXPECT_GT(serve({"job.0.tp=16"}).token.breakdown.parts[1], serve({}).token.breakdown.parts[1]);
}

}  // namespace
}  // namespace sennit::sim::test
