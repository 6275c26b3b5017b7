#include "collective/names.h"
#include "collective/tuner.h"
#include "sim/fixed_workload.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

Result run_matrix(std::string_view body) {
  const ScratchFolder folder;
  return simulate(
      {"trigger_delay=3us", trace_job(folder.write("x.cm", fmt::format("Nodes 32\n{}", body)))});
}

const FlowRecord& flow_from(const Result& result, std::uint32_t gpu) {
  return *std::ranges::find(result.flows, gpu, &FlowRecord::from);
}

TEST(Triggers, AOneshotTakesItsDelayOnlyBetweenGpus) {
  const Result result = run_matrix(
      "0->9 start 5 size 100000 send_done_trigger 1\n1->10 trigger 1 size 1\n0->11 trigger 1 size "
      "1\ntrigger id 1 oneshot");
  ASSERT_EQ(result.flows.size(), 3);
  EXPECT_EQ(result.flows[0].start, Instant(5us));
  EXPECT_EQ(result.flows[1].start, result.flows[0].end);
  EXPECT_EQ(result.flows[2].start, *result.flows[0].end + 3us);
}

TEST(Triggers, ABarrierWaitsForAllAndAMultishotReleasesOneEach) {
  const std::string senders =
      "0->9 start 0 size 1 send_done_trigger 1\n1->10 start 50 size 1 send_done_trigger 1\n2->11 "
      "trigger 1 size 1\n3->12 trigger 1 size 1\n";
  const Result barrier = run_matrix(senders + "trigger id 1 barrier count 2");
  EXPECT_EQ(flow_from(barrier, 2).start, *flow_from(barrier, 1).end + 3us);
  EXPECT_EQ(flow_from(barrier, 3).start, flow_from(barrier, 2).start);
  const Result multishot = run_matrix(senders + "trigger id 1 multishot");
  EXPECT_EQ(flow_from(multishot, 2).start, *flow_from(multishot, 0).end + 3us);
  EXPECT_EQ(flow_from(multishot, 3).start, *flow_from(multishot, 1).end + 3us);
}

TEST(Triggers, DeliveryComesOneWayBeforeAcknowledgement) {
  const Result result = run_matrix(
      "0->9 start 0 size 1 recv_done_trigger 1\n9->10 trigger 1 size 1\ntrigger id 1 oneshot");
  EXPECT_EQ(*flow_from(result, 0).end - flow_from(result, 9).start,
            4 * (1us + serialization_time(178, 100_Gbps)));
}

TEST(Triggers, OneThatNeverFiresIsNamed) {
  const Result result = run_matrix(
      "0->9 start 0 size 1 send_done_trigger 4\n2->11 trigger 4 size 1\ntrigger id 4 barrier count "
      "2");
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_FALSE(result.jobs[0].ideal_time);
  EXPECT_THAT(result.waiting,
              testing::ElementsAre(testing::AllOf(HasSubstr("gpu2 waits for trigger 4"),
                                                  HasSubstr("1 of 2 activations"))));
}

TEST(Collectives, ARingAllReduceNearsItsBandwidthBound) {
  const Result result =
      simulate({R"(job=[{kind="collective",algorithm="ring",size="40MB",placement="3-7"}])"});
  const JobResult& job = result.jobs[0];
  EXPECT_EQ(job.completed_flows, 5 * 2 * 4);
  for (const FlowRecord& flow : result.flows) {
    EXPECT_EQ(flow.to, flow.from == 7 ? 3 : flow.from + 1);
  }
  // Each of the eight steps adds one crossing.
  EXPECT_THAT(micros(job.time) - wire_micros(40_MB * 2 * 4 / 5, 8), between(8 * 2, 8 * 7));
  EXPECT_DOUBLE_EQ(job.bus_bytes_per_second.value(), 40e6 * 2 * 4 / 5 / to_seconds(*job.time));
}

TEST(Collectives, EveryPlanRunsOnAnyNumberOfRanks) {
  for (const collective::Operation operation : collective::kOperations) {
    for (const auto* algorithm : collective::built_in_algorithms().all<collective::Algorithm>()) {
      for (const char* placement : {"4", "30-31", "9-13,0,20-26"}) {
        if (!supports(operation, *algorithm)) continue;
        const std::string job = fmt::format(
            R"(job=[{{kind="collective",op="{}",algorithm="{}",size="50001B",placement="{}"}}])",
            name(operation), algorithm->name, placement);
        const JobResult result = simulate({job, "transport.queue_pairs=2"}).jobs[0];
        EXPECT_EQ(result.completed_flows, result.flows) << job;
        EXPECT_GE(micros(result.time), micros(result.ideal_time)) << job;
      }
    }
  }
}

TEST(Jobs, TwoOnTheSameNicsShareThemAndEachCountsFromItsOwnStart) {
  const Result result = simulate(
      {R"(job=[{kind="incast",size="16MB",placement="31,0",start="1ms"},{kind="incast",size="16MB",placement="30,0",start="1ms"}])"});
  for (const JobResult& job : result.jobs) {
    EXPECT_THAT(micros(job.time) - wire_micros(32_MB, 8), between(8, 11));
  }
}

TEST(Jobs, GpusOfOneNodeBypassTheFabricAndShareTheReceiversLink) {
  const Result result = simulate({R"(node={gpus=8,scale_up_rate="100GB/s",scale_up_delay="2us"})",
                                  R"(job=[{kind="incast",senders=3,size="1MB"}])"});
  EXPECT_EQ(result.network.data_packets, 0);
  EXPECT_EQ(result.time, 3 * 10us + 2 * 2us);
}

TEST(Jobs, AMatrixHasARowForEachSender) {
  const ScratchFolder folder;
  const std::string file = folder.write("m.csv", "0,0,0,9000\n0,5,0,0\n0,0,0,0\n0,700,0,0\n");
  const Result result =
      simulate({fmt::format(R"(job=[{{kind="matrix",file="{}",placement="8-11"}}])", file)});
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(result.flows, testing::ElementsAre(FieldsAre(0, _, 8, 11, 9000, _),
                                                 FieldsAre(0, _, 11, 9, 700, _)));
}

TEST(Jobs, ATimeLimitEndsTheRunAndSaysWhatWasOpen) {
  const Result result = simulate({"time_limit=20.5us"});
  EXPECT_EQ(result.status, Status::kTimeLimit);
  EXPECT_EQ(result.time, 20'500ns);
  EXPECT_FALSE(result.flows.at(0).end);
  EXPECT_THAT(result.waiting, testing::ElementsAre(HasSubstr("gpu0 waits for gpu31")));
}

TEST(Jobs, LongComputeIsNoStall) {
  // Each rank computes, and then hands on to the next.
  std::vector<std::vector<FixedWorkload::Action>> relay(32);
  for (workload::Rank rank = 0; rank < 32; ++rank) {
    if (rank > 0) relay[rank].emplace_back(workload::Receive{rank - 1, 7});
    relay[rank].emplace_back(workload::Compute{1min});
    if (rank < 31) relay[rank].emplace_back(workload::Signal{rank + 1, 7});
  }
  Simulation simulation = scenario_with({}).simulation;
  simulation.jobs[0].workload = std::make_shared<FixedWorkload>(relay);
  const Result result = run(simulation);
  EXPECT_EQ(result.jobs[0].time, 32min + 31us);
  EXPECT_EQ(result.jobs[0].ideal_time, 32min + 31us);
}

}  // namespace
}  // namespace sennit::sim::test
