#include "sim/random_scenario.h"

namespace sennit::sim::test {
namespace {

Result on_flows(std::vector<std::string> settings) {
  settings.emplace_back("engine=flow");
  return simulate(settings);
}

constexpr const char* kTwoIntoOne =
    R"(job=[{kind="flows",flows=[{from=4,to=0,size="40MB"}]},{kind="flows",flows=[{from=8,to=0,size="120MB"}]}])";

TEST(FlowEngine, ALoneFlowTakesItsIdealTimeAndThePacketEnginesToo) {
  for (const char* size : {"1B", "4kB", "4MB"}) {
    const std::string setting = std::string("job.0.flows.0.size=") + size;
    const Result flows = on_flows({setting});
    const Result packets = simulate({setting});
    EXPECT_EQ(flows.engine, "flow");
    EXPECT_NEAR(micros(flows.time), micros(flows.jobs[0].ideal_time), 1e-3);
    EXPECT_NEAR(micros(flows.jobs[0].ideal_time), micros(packets.jobs[0].ideal_time), 1e-3);
    EXPECT_EQ(flows.network.data_packets, packets.network.data_packets);
  }
}

TEST(FlowEngine, FlowsShareALinkEquallyAndTheLastTakesWhatIsFreed) {
  const Result result = on_flows({kTwoIntoOne});
  EXPECT_THAT(micros(result.jobs[0].time) / wire_micros(80_MB, 8), between(1, 1.1));
  EXPECT_THAT(micros(result.jobs[1].time) / wire_micros(160_MB, 8), between(1, 1.02));
  EXPECT_THAT(result.hottest_links[0].to, "gpu0");
}

TEST(FlowEngine, ClassesShareByWeightHoweverManyFlowsEachHas) {
  const std::string jobs = R"(job=[{kind="flows",class="gold",flows=[{from=4,to=0,size="90MB"}]},
                                   {kind="incast",class="bronze",senders=3,size="100MB"}])";
  const Result weighted = on_flows({R"(class=[{name="gold",weight=3},{name="bronze"}])", jobs});
  EXPECT_NEAR(micros(weighted.jobs[0].time), wire_micros(120_MB, 8), 12);
  EXPECT_NEAR(micros(weighted.jobs[1].time), wire_micros(390_MB, 8), 12);
  const Result strict = on_flows({R"(class=[{name="gold",strict=true},{name="bronze"}])", jobs});
  EXPECT_NEAR(micros(strict.jobs[0].time), wire_micros(90_MB, 8), 12);
}

TEST(FlowEngine, AClassThatIsHeldElsewhereLeavesItsShareToTheOthers) {
  // Gold's flow to GPU 0 gets a quarter of its sender's NIC, so bronze has three quarters.
  const Result result = on_flows({R"(class=[{name="gold",weight=9},{name="bronze"}])",
                                  R"(job=[{kind="flows",class="gold",flows=[
      {from=4,to=0,size="1GB"},{from=4,to=1,size="1GB"},{from=4,to=2,size="1GB"},{from=4,to=3,size="1GB"}]},
      {kind="flows",class="bronze",flows=[{from=8,to=0,size="90MB"}]}])"});
  EXPECT_NEAR(micros(result.jobs[1].time), wire_micros(90_MB, 6), 12);
}

TEST(FlowEngine, SprayedFlowsShareALeafsUplinks) {
  const Result result = on_flows({"fabric.oversubscription=3", R"(job=[{kind="flows",flows=[
      {from=0,to=6,size="50MB"},{from=1,to=12,size="50MB"},{from=2,to=18,size="50MB"},{from=3,to=24,size="50MB"}]}])"});
  EXPECT_THAT(micros(result.time) / wire_micros(200_MB, 2 * 8), between(1, 1.05));
}

TEST(FlowEngine, HashedFlowsCollideWhereThePacketEnginesDo) {
  for (const char* seed : {"seed=1", "seed=2", "seed=3"}) {
    const std::vector<std::string> settings{seed, "fabric.planes=1", "transport.kind=roce",
                                            R"(job=[{kind="permutation",size="400kB"}])"};
    const LinkLoad fluid = on_flows(settings).hottest_links[0];
    const LinkLoad packets = simulate(settings).hottest_links[0];
    EXPECT_GT(fluid.bytes, 800_kB);
    EXPECT_NEAR(static_cast<double>(fluid.bytes) / static_cast<double>(packets.bytes), 1, 0.02);
  }
}

TEST(FlowEngine, CollectivesAgreeWithThePacketEngine) {
  for (const char* node : {"seed=1", "node.gpus=4"}) {
    for (const char* what :
         {R"(op="all-reduce",algorithm="ring")", R"(op="all-gather",algorithm="halving-doubling")",
          R"(op="all-reduce",algorithm="hierarchical")", R"(op="broadcast",algorithm="ring")",
          R"(op="all-to-all",algorithm="pairwise")", R"(op="gather")"}) {
      const std::vector<std::string> settings{
          node, "fabric.gpus=16", "fabric.planes=1",
          fmt::format(R"(job=[{{kind="collective",size="2MiB",{}}}])", what)};
      const Result flows = on_flows(settings);
      const Result packets = simulate(settings);
      EXPECT_THAT(micros(flows.time) / micros(packets.time), between(0.8, 1.15)) << node << what;
      EXPECT_GE(flows.time, flows.jobs[0].ideal_time) << node << what;
    }
  }
}

TEST(FlowEngine, ARingForEachNicLoadsThemAllAlike) {
  const Result result =
      on_flows({"node.gpus=8", "node.collective_limit=none", "node.scale_up_rate=100Tbps",
                R"(job=[{kind="collective",op="all-gather",algorithm="ring",size="8GB"}])"});
  ASSERT_EQ(result.flows.size(), 32);
  for (const FlowRecord& flow : result.flows) {
    EXPECT_EQ(flow.to, (flow.from + 8) % 32);
    EXPECT_NEAR(static_cast<double>(flow.size), 1e9 * 31 / 32, 2);
  }
}

TEST(FlowEngine, MrcLosesTheShareOfADeadPlaneUntilItsRepair) {
  const std::string flow = "job.0.flows.0.size=400MB";
  const Result dead = on_flows({flow, R"(fault=[{kind="down",target="plane3"}])"});
  EXPECT_NEAR(micros(dead.time), wire_micros(400_MB, 7), 12);
  const Result mended =
      on_flows({flow, R"(fault=[{kind="down",target="plane3",at="1ms",until="3ms"}])"});
  EXPECT_NEAR(micros(mended.time), wire_micros(400_MB, 8) + 2000.0 / 8, 12);
  EXPECT_GT(mended.faults[0].packets_lost, 0);
  EXPECT_THAT(micros(mended.faults[0].avoided_after), between(10, 100));
  const Result slow = on_flows({flow, R"(fault=[{kind="slow",target="gpu0",rate="25Gbps"}])"});
  EXPECT_NEAR(micros(slow.time), wire_micros(400_MB, 2), 12);
}

TEST(FlowEngine, RoceWaitsForRoutingAndThenForItsTimeout) {
  // Retries fall at 4, 12 and 28 ms, and routing has moved the flow by the third.
  const Result result =
      on_flows({"fabric.planes=1", "transport={kind=\"roce\",timeout=\"4ms\"}",
                "switch.reconvergence=20ms", R"(job=[{kind="permutation",size="1MB"}])",
                R"(fault=[{kind="down",target="plane0/spine0"}])"});
  EXPECT_EQ(result.status, Status::kComplete);
  EXPECT_THAT(micros(result.time), between(28'080, 28'600));
  EXPECT_EQ(result.faults[0].avoided_after, 12ms);
}

TEST(FlowEngine, RocePaysATimeoutForEachLostNakOrResend) {
  // 250,000 packets lose 2,500, and one in fifty of those loses its NAK or its resend too.
  const Result result = on_flows({"fabric.planes=1", R"(transport={kind="roce",timeout="100ms"})",
                                  "job.0.flows.0.size=1024MB",
                                  R"(fault=[{kind="loss",target="gpu0",probability=0.01}])"});
  EXPECT_THAT(micros(result.time) / 100e3, between(50, 53));
}

TEST(FlowEngine, NamesTheStreamThatCannotGetThrough) {
  for (const char* transport : {"transport.kind=mrc", "transport.kind=roce"}) {
    const Result result = on_flows({transport, R"(job=[{kind="collective",size="1GB"}])",
                                    R"(fault=[{kind="down",target="gpu9",at="1ms"}])"});
    EXPECT_EQ(result.status, Status::kStalled);
    EXPECT_THAT(result.waiting.at(0),
                testing::AllOf(HasSubstr("gpu8 waits for gpu9"), HasSubstr("ran out of retries")));
  }
}

TEST(FlowEngine, EndsWithNoPlaneInCommonCannotTalk) {
  const Result result = on_flows({"fabric.planes=2", R"(fault=[{kind="down",target="gpu0/plane0"},
                                                              {kind="down",target="gpu31/plane1"}])"});
  EXPECT_EQ(result.status, Status::kStalled);
}

TEST(FlowEngine, GivesUpAtItsStallTimeout) {
  const Result result = on_flows({"stall_timeout=1ms", R"(fault=[{kind="down",target="gpu31"}])"});
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_LE(result.time, 1ms);
}

TEST(FlowEngine, FinishesRandomScenariosNoSoonerThanTheirIdeal) {
  for (int seed = 0; seed < 150; ++seed) {
    const std::vector<std::string> settings = ScenarioMaker(seed).make_fluid();
    SCOPED_TRACE(fmt::format("--set '{}'", fmt::join(settings, "' --set '")));
    const Result result = simulate(settings);
    ASSERT_EQ(result.status, Status::kComplete);
    for (const JobResult& job : result.jobs) {
      EXPECT_EQ(job.completed_flows, job.flows);
      EXPECT_GE(micros(job.time), micros(job.ideal_time));
    }
  }
}

TEST(FlowEngine, ASampleOfAWideAllToAllLoadsTheFabricAsAllOfItWould) {
  const Result result =
      run(scenario_with(
              {"engine=flow", "fabric.gpus=1536", "fabric.radix=128", "fabric.oversubscription=3",
               R"(job=[{kind="collective",op="all-to-all",algorithm="direct",size="6GiB"}])"})
              .simulation);
  // A leaf's 96 GPUs send to 1,440 others over 32 uplinks in each of 8 planes.
  // Their NICs never rest, so each packet has several tries. The uplinks carry one of them whole,
  // with its SACK, and a header and a NACK for each of the others.
  const double tries = micros(result.time) / wire_micros(4_MiB * 1535, 8);
  EXPECT_NEAR(micros(result.time) / wire_micros(4_MiB * 96 * 1440, 32 * 8),
              1 + (2 * tries - 1) * 178 / 4258, 0.02);
  EXPECT_EQ(result.jobs[0].flows, 1536 * 1535);
}

TEST(FlowEngine, StopsAtTheTimeLimit) {
  const Result result = on_flows({"job.0.flows.0.size=1GB", "time_limit=1ms"});
  EXPECT_EQ(result.status, Status::kTimeLimit);
  EXPECT_EQ(result.time, 1ms);
  EXPECT_THAT(result.waiting.at(0), HasSubstr("gpu0 waits for gpu31"));
  EXPECT_NEAR(result.hottest_links[0].utilization, 1, 1e-3);
}

TEST(EngineChoice, AResolvedScenarioRunsAgainAsItIs) {
  for (const char* setting :
       {"transport.kind=roce", "node.gpu=mi300x", R"(class=[{name="a"},{name="b"}])",
        R"(fabric={kind="optical",gpus=32,link_rate="400Gbps"})"}) {
    const scenario::Scenario first =
        scenario_with({R"(job=[{kind="collective",size="1TB"}])", setting});
    const scenario::Scenario again = read_scenario(scenario::Document{first.resolved});
    EXPECT_EQ(again.simulation.engine, Engine::kFlow) << setting;
    EXPECT_EQ(run(again.simulation).digest, run(first.simulation).digest) << setting;
    EXPECT_THAT(again.findings.warnings, testing::IsEmpty());
  }
}

TEST(EngineChoice, FollowsTheSizeUnlessOnlyPacketsCanAnswer) {
  const std::string huge = "job.0.flows.0.size=1TB";
  EXPECT_EQ(scenario_with({}).simulation.engine, Engine::kPacket);
  EXPECT_EQ(scenario_with({huge}).simulation.engine, Engine::kFlow);
  EXPECT_THAT(scenario_with({huge}).simulation.engine_reason, HasSubstr("250,000,000 packets"));
  for (const char* question : {"switch.buffer=32MiB", "switch.ecn_min=10kB",
                               R"(fault=[{kind="pause-storm",target="gpu0"}])"}) {
    const scenario::Scenario asked = scenario_with({huge, "transport.kind=roce", question});
    EXPECT_EQ(asked.simulation.engine, Engine::kPacket);
    EXPECT_FALSE(asked.engines.flow);
    EXPECT_THAT(refusal_of({"engine=flow", "transport.kind=roce", question}),
                HasSubstr("only packets can answer"));
  }
  EXPECT_THAT(scenario_with({"engine=flow", "transport.cc=delay"}).findings.warnings,
              testing::IsEmpty());
}

}  // namespace
}  // namespace sennit::sim::test
