#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

TEST(Mrc, AnUnloadedFlowTakesExactlyWhatArithmeticSays) {
  const Result result =
      simulate({R"(fabric={gpus=16,tiers=3,radix=4,link_rate="100Gbps",switch_delay="50ns"})",
                R"(transport={payload="4000B",overhead="50B",control_size="75B"})",
                R"(job.0.flows=[{from=0,to=15,size="2MB"}])"});
  // 500 packets of 324 ns, stored at five switches; an answer of 6 ns over six links; the delays.
  EXPECT_EQ(result.time, (500 + 5) * 324ns + 6 * 6ns + 12 * 1us + 10 * 50ns);
  EXPECT_EQ(result.jobs[0].ideal_time, result.time);
  EXPECT_EQ(result.network.data_packets, 500);
}

TEST(Mrc, OneFlowFillsEightPlanes) {
  for (const char* setting : {"transport.forwarding=srv6", "transport.forwarding=ecmp",
                              "transport.queue_pairs=4", "job.0.flows.0.to=1"}) {
    EXPECT_THAT(micros(simulate({"job.0.flows.0.size=40MB", setting}).time) - wire_micros(40_MB, 8),
                between(4, 12))
        << setting;
  }
}

TEST(Mrc, AnIncastKeepsThePortFullAndResendsOnlyWhatWasTrimmed) {
  const Result result = simulate({R"(job=[{kind="incast",size="2MB"}])"});
  EXPECT_THAT(micros(result.time) / wire_micros(31 * 2_MB, 8), between(1, 1.06));
  EXPECT_GT(result.network.trims, 0);
  EXPECT_GT(result.network.ecn_marks, 0);
  EXPECT_EQ(result.network.retransmits, result.network.trims);
  EXPECT_EQ(result.network.drops, 0);
  EXPECT_THAT(result.hottest_links.at(0).port, testing::EndsWith("/leaf0/down0"));
}

TEST(Mrc, CongestionControlSparesMostTrims) {
  const auto trims = [](const char* cc) {
    return simulate({"fabric.planes=1", R"(job=[{kind="incast",senders=8,size="4MB"}])", cc})
        .network.trims;
  };
  EXPECT_LT(trims("transport.cc=nscc") * 10, trims("transport.cc=none"));
}

TEST(Mrc, WithoutTrimmingAFullQueueDrops) {
  const Result result =
      simulate({R"(job=[{kind="incast",size="1MB"}])", "switch.trim=false", "switch.buffer=800kB"});
  EXPECT_EQ(result.status, Status::kComplete);
  EXPECT_EQ(result.network.trims, 0);
  EXPECT_GT(result.network.drops, 0);
  // With alpha at 1, a lone queue may take as much as it leaves free.
  EXPECT_NEAR(static_cast<double>(result.hottest_links.at(0).peak_queue), 400'000, 4258);
}

TEST(Mrc, AnAllToAllResendsNothingNeedlessly) {
  const Result result =
      simulate({"fabric.planes=1", R"(job=[{kind="collective",op="all-to-all",size="3.2MB"}])"});
  EXPECT_EQ(result.network.retransmits, result.network.trims);
  EXPECT_THAT(micros(result.time) / wire_micros(31 * 100_kB, 1), between(1, 1.2));
}

TEST(Mrc, OversubscribedUplinksSetThePace) {
  const Result result = simulate(
      {R"(fabric={gpus=12,radix=8,oversubscription=3,link_rate="100Gbps"})",
       R"(job.0.flows=[{from=0,to=6,size="8MB"},{from=1,to=7,size="8MB"},{from=2,to=8,size="8MB"},{from=3,to=9,size="8MB"}])"});
  // NSCC is slow to even out its windows, so the last flow has the links to itself for a while.
  EXPECT_THAT(micros(result.time) / wire_micros(32_MB, 2), between(1, 1.12));
}

TEST(Faults, ADeadLinkIsAvoidedWithin100usAndUsedAgainWithin1ms) {
  for (const char* target : {"plane0/leaf0/up1", "plane5/leaf7/up3", "plane2/spine0", "gpu0/plane3",
                             "gpu31/plane3", "plane4"}) {
    const Result result = simulate(
        {"job.0.flows.0.size=100MB",
         fmt::format(R"(fault=[{{kind="down",target="{}",at="100us",until="500us"}}])", target)});
    const FaultResult& fault = result.faults.at(0);
    EXPECT_GT(fault.packets_lost, 0) << target;
    EXPECT_EQ(fault.packets_lost, result.network.drops) << target;
    EXPECT_LT(micros(fault.avoided_after), 100) << target;
    EXPECT_FALSE(fault.hurt_until_repair) << target;
    EXPECT_LT(micros(fault.reused_after), 1000) << target;
    EXPECT_LT(micros(result.time), wire_micros(100_MB, 8) + 400.0 / 8 + 40) << target;
  }
}

TEST(Faults, AConnectionThatBeginsInAnOutageCountsFromWhenItMeetsIt) {
  for (const char* engine : {"engine=packet", "engine=flow"}) {
    const Result result = simulate(
        {engine,
         R"(job.0.flows=[{from=0,to=31,size="20MB"},{from=4,to=27,size="20MB",start="5ms"}])",
         R"(fault=[{kind="down",target="plane0/spine0",until="5.1ms"}])"});
    EXPECT_THAT(micros(result.faults.at(0).avoided_after), between(10, 100)) << engine;
    EXPECT_FALSE(result.faults.at(0).hurt_until_repair) << engine;
  }
}

TEST(Faults, ADeadNicPortCostsAnEighth) {
  const Result result =
      simulate({"job.0.flows.0.size=40MB", R"(fault=[{kind="down",target="gpu31/plane2"}])"});
  EXPECT_THAT(micros(result.time) / wire_micros(40_MB, 7), between(1, 1.04));
}

TEST(Faults, RandomLossTakesItsShareBothWays) {
  const Result result = simulate(
      {"job.0.flows.0.size=80MB", R"(fault=[{kind="loss",target="gpu0",probability=0.01}])"});
  // A SACK for every four packets, and for every resend. The bound is three standard deviations.
  const double expected = 0.01 * 1.27 * static_cast<double>(result.network.data_packets);
  EXPECT_NEAR(static_cast<double>(result.network.drops), expected, 3 * std::sqrt(expected));
  EXPECT_FALSE(result.faults.at(0).avoided_after);
}

TEST(Faults, ASlowLinkRunsAtItsRateUntilItHeals) {
  const Result result = simulate(
      {"fabric.planes=1", R"(fault=[{kind="slow",target="gpu0",rate="50Gbps",until="200us"}])"});
  EXPECT_THAT(micros(result.time) - wire_micros(4_MB, 1) - 200.0 / 2, between(8, 11));
}

TEST(Faults, ASlowReceiverIsNotTakenForALossyOne) {
  const Result result = simulate({"fabric.planes=1", "job.0.flows.0.size=2MB",
                                  R"(fault=[{kind="slow",target="gpu31",rate="1Gbps"}])"});
  EXPECT_THAT(micros(result.time) / wire_micros(2_MB, 0.01), between(1, 1.5));
}

TEST(Faults, AFlappingPortDoesNotKeepADeadConnectionAlive) {
  const Result result = simulate(
      {R"(fault=[{kind="down",target="gpu31",at="10us"},{kind="flap",target="gpu0/plane1",period="20ms",until="1h"}])"});
  EXPECT_THAT(result.waiting.at(0), HasSubstr("ran out of retries"));
}

TEST(Faults, AFlappingPortIsUsedWheneverItIsUp) {
  const Result result = simulate({"fabric.planes=2", "job.0.flows.0.size=40MB",
                                  R"(fault=[{kind="flap",target="gpu0/plane1",period="200us"}])"});
  EXPECT_THAT(micros(result.time) / wire_micros(40_MB, 1.5), between(1, 1.05));
}

TEST(Faults, WorkOutlastsABlackout) {
  for (const char* target : {"gpu31", "gpu0", "plane*/spine*"}) {
    const Result result = simulate(
        {fmt::format(R"(fault=[{{kind="down",target="{}",at="20us",until="50ms"}}])", target)});
    EXPECT_EQ(result.status, Status::kComplete) << target;
    EXPECT_THAT(micros(result.time), between(50'000, 57'000)) << target;
  }
}

TEST(Faults, AnUnreachableGpuStallsOnlyItsOwnJobAndIsNamed) {
  const Result result = simulate(
      {R"(job=[{name="a",kind="collective",algorithm="ring",size="8MB",placement="0-7"},{name="b",kind="incast",size="1MB",placement="8-9"}])",
       R"(fault=[{kind="down",target="gpu5",at="30us"}])"});
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_FALSE(result.jobs[0].time);
  EXPECT_EQ(result.jobs[0].flows, 2 * 7 * 8);
  EXPECT_TRUE(result.jobs[1].time);
  EXPECT_THAT(result.waiting.at(0),
              testing::AllOf(HasSubstr("a: gpu4 waits for gpu5"), HasSubstr("ran out of retries"),
                             HasSubstr("gpu5 (down)")));
  EXPECT_FALSE(result.faults.at(0).avoided_after);
}

TEST(Faults, OneAfterTheEndIsWarnedOf) {
  EXPECT_THAT(simulate({R"(fault=[{kind="down",target="plane0",at="1s"}])"}).warnings,
              testing::ElementsAre(HasSubstr("after the run's end")));
}

}  // namespace
}  // namespace sennit::sim::test
