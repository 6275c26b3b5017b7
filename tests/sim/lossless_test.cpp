#include "sim/analysis/check_sla.h"
#include "sim/packet/shared_buffer_switch.h"
#include "sim/packet/window_scheduler.h"
#include "sim/random_scenario.h"

namespace sennit::sim::test {
namespace {

/// One switch of 100G ports, under PFC alone.
Result on_one_switch(std::vector<std::string> settings) {
  settings.insert(settings.begin(), {R"(fabric={gpus=16,radix=16,link_rate="100Gbps"})",
                                     R"(transport={kind="roce",cc="none"})",
                                     R"(job=[{kind="incast",senders=8,size="8MB"}])"});
  return simulate(settings);
}

Result run_example(std::string_view name, const std::vector<std::string>& settings = {}) {
  return run(
      read_scenario(scenario::Document::load(
                        fmt::format("{}/examples/{}.toml", SENNIT_SOURCE_DIR, name), settings))
          .simulation);
}

double roce_micros(Bytes size) { return static_cast<double>(size) * (4178.0 / 4096) * 8 / 1e5; }

class LosslessScenario : public testing::TestWithParam<int> {};

TEST_P(LosslessScenario, DerivedHeadroomNeverDropsAndTheBufferEmpties) {
  const std::vector<std::string> settings = ScenarioMaker(GetParam()).make_lossless();
  SCOPED_TRACE(fmt::format("--set '{}'", fmt::join(settings, "' --set '")));
  const scenario::Scenario scenario = scenario_with(settings);
  packet::Regions regions(scenario.simulation, {});
  packet::WindowScheduler scheduler(regions, 1);
  const Outcome outcome = packet::run(regions, scheduler, {}, [](Instant, double) {});
  EXPECT_EQ(outcome.result.status, Status::kComplete);
  EXPECT_GT(outcome.stats.counters.pfc_pauses, 0);
  EXPECT_EQ(outcome.stats.counters.drops, 0);
  EXPECT_EQ(outcome.stats.counters.retransmits, 0);
  for (auto region = regions.env().gpu_regions;
       region < static_cast<packet::RegionId>(regions.region_count()); ++region) {
    EXPECT_EQ(dynamic_cast<packet::SharedBufferSwitch&>(regions.region(region)).bytes_accounted(),
              0);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, LosslessScenario, testing::Range(0, 30));

TEST(Roce, AnUnloadedFlowTakesWhatArithmeticSaysOnEveryPlane) {
  const Result result = simulate({"transport.kind=roce", "job.0.flows.0.size=3200KiB"});
  EXPECT_EQ(result.time, (100 + 3) * serialization_time(4096 + 82, 100_Gbps) +
                             4 * serialization_time(86, 100_Gbps) + 8us);
}

TEST(Roce, ADeadLinkCostsTheTimeThatRoutingTakes) {
  const auto with_delay = [](const char* delay) {
    return simulate({"transport.kind=roce", "transport.timeout=1ms", delay,
                     R"(fault=[{kind="down",target="plane*/spine0-2",at="20us"}])"});
  };
  // Resends fall 1, 3, 7 and 15 ms after the last acknowledgement.
  EXPECT_THAT(micros(with_delay("switch.reconvergence=2ms").time), between(3000, 3200));
  EXPECT_THAT(micros(with_delay("switch.reconvergence=10ms").time), between(15'000, 15'200));
}

TEST(Roce, AnOutageShorterThanReconvergenceIsNeverAvoided) {
  const Result result = simulate({"transport.kind=roce", "job.0.flows.0.size=40MB",
                                  R"(fault=[{kind="down",target="plane0/spine*",until="100us"}])"});
  EXPECT_TRUE(result.faults.at(0).hurt_until_repair);
}

TEST(Roce, ADeadNicPortEndsItsQueuePair) {
  const Result result =
      simulate({"transport.kind=roce", R"(fault=[{kind="down",target="gpu31/plane2",at="20us"}])"});
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_THAT(result.waiting.at(0), HasSubstr("ran out of retries"));
}

TEST(Pfc, KeepsThePortFullAndQueuesSettleAtTheDynamicThreshold) {
  const Result result =
      on_one_switch({"switch.buffer=16MB", "switch.headroom=40kB", "switch.alpha=0.25"});
  EXPECT_THAT(micros(result.time) - roce_micros(64_MB), between(4, 6));
  EXPECT_EQ(result.network.drops, 0);
  // N saturated inputs each hold alpha x pool / (1 + N x alpha), and at most their reserve and
  // headroom more.
  const double pool = 16e6 - 16 * (40'000 + 4178);
  EXPECT_THAT(
      static_cast<double>(result.hottest_links.at(0).peak_queue) / 8 - 0.25 * pool / (1 + 8 * 0.25),
      between(0, 45'000));
}

TEST(Pfc, TooLittleHeadroomIsWarnedOfAndDrops) {
  const std::vector<std::string> settings{
      "transport.kind=roce",  "transport.cc=none",
      "fabric.planes=1",      "switch.buffer=2MB",
      "switch.headroom=10kB", R"(job=[{kind="incast",senders=3,size="1MB"}])"};
  EXPECT_THAT(scenario_with(settings).findings.warnings,
              testing::ElementsAre(HasSubstr("may drop")));
  const Result result = simulate(settings);
  EXPECT_GT(result.network.drops, 0);
  EXPECT_THAT(result.warnings, testing::ElementsAre(HasSubstr("overflowed PFC headroom")));
}

TEST(Pfc, WithoutItAFullBufferDrops) {
  const Result result = on_one_switch({"switch.pfc=false", "job.0.size=1MB"});
  EXPECT_EQ(result.status, Status::kComplete);
  EXPECT_EQ(result.network.pfc_pauses, 0);
  EXPECT_GT(result.network.drops, 0);
}

TEST(Pfc, APauseExpiresUnlessItIsRefreshed) {
  // The storm's first XOFF gets through, and every later frame is lost.
  const Result result = on_one_switch(
      {"job.0.senders=1", "job.0.size=1MB",
       R"(fault=[{kind="pause-storm",target="gpu0",until="300us"},{kind="loss",probability=1,target="gpu0",at="1us",until="330us"}])"});
  EXPECT_EQ(result.network.pfc_pauses, 2);
  EXPECT_THAT(micros(result.time) - roce_micros(1_MB) - 65'535 * 512 / 1e5, between(3, 6));
}

TEST(Pfc, BlocksAVictimThatAClassOfItsOwnOrDcqcnFrees) {
  const auto victim_slowdown = [](const char* setting) {
    const Result result = simulate(
        {R"(fabric={gpus=12,radix=[7,2],oversubscription=6,link_rate="100Gbps"})",
         R"(transport={kind="roce",cc="none"})", R"(class=[{name="a"},{name="b"}])",
         "switch.buffer=8MB",
         R"(job=[{kind="incast",placement="0,2-6",size="40MB"},{kind="flows",start="2ms",flows=[{from=7,to=1,size="8MB"}]}])",
         setting});
    return micros(result.jobs.at(1).time) / roce_micros(8_MB);
  };
  // The victim shares a link with one of five senders, which PFC holds to a fifth of the port.
  EXPECT_GT(victim_slowdown("seed=1"), 2.5);
  EXPECT_LT(victim_slowdown("job.1.class=b"), 1.5);
  EXPECT_LT(victim_slowdown("transport.cc=dcqcn-paper"), 1.5);
}

TEST(Pfc, AStormSpreadsUntilTheWatchdogEndsIt) {
  const Result watched = run_example("pause-storm");
  EXPECT_EQ(watched.status, Status::kComplete);
  EXPECT_EQ(watched.network.watchdog_trips, 1);
  EXPECT_EQ(watched.faults.at(0).packets_lost, watched.network.drops);
  EXPECT_THAT(micros(watched.jobs.at(1).time), between(5000, 10'000));
  const Result unwatched = run_example("pause-storm", {R"(switch={buffer="8MiB",watchdog="off"})"});
  EXPECT_GT(micros(unwatched.jobs.at(1).time), 20'000);
  EXPECT_EQ(unwatched.network.drops, 0);
}

TEST(Pfc, ADeadlockIsReportedAsItsCycleUnlessAWatchdogBreaksIt) {
  const Result result = run_example("deadlock/deadlock");
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_THAT(result.deadlock,
              testing::ElementsAre("switch5/port1", "switch6/port2", "switch7/port2",
                                   "switch8/port2", "switch9/port2"));
  EXPECT_THAT(result.waiting.at(0), HasSubstr("PFC deadlock"));
  EXPECT_EQ(
      run_example("deadlock/deadlock", {R"(fault=[{kind="down",target="gpu0",at="1h"}])"}).deadlock,
      result.deadlock);
  const Result watched = run_example("deadlock/deadlock", {"switch.watchdog=all-ports"});
  EXPECT_EQ(watched.status, Status::kComplete);
  EXPECT_GT(watched.network.watchdog_trips, 0);
}

TEST(Dcqcn, EveryPresetSparesMostPauses) {
  const std::int64_t alone = on_one_switch({}).network.pfc_pauses;
  for (const char* preset :
       {"transport.cc=dcqcn", "transport.cc=dcqcn-paper", "transport.cc=dcqcn-hpcc"}) {
    const Result result = on_one_switch({preset});
    EXPECT_GT(result.network.ecn_marks, 0) << preset;
    EXPECT_LT(result.network.pfc_pauses * 5, alone) << preset;
  }
}

TEST(Classes, ShareASwitchPortOrANicByWeightOnEitherTransport) {
  for (const char* transport : {R"(transport={kind="roce",cc="none"})", "transport={}"}) {
    for (const char* second : {"job.1.placement=0,2", "job.1.placement=2,1"}) {
      const std::vector<std::string> settings{
          transport,
          R"(job=[{kind="incast",class="a",placement="0,1",size="24MB"},{kind="incast",class="b",size="24MB"}])",
          second};
      const auto time_ratio = [&](const char* classes) {
        std::vector<std::string> all = settings;
        all.emplace_back(classes);
        const Result result = on_one_switch(all);
        return micros(result.jobs[0].time) / micros(result.jobs[1].time);
      };
      EXPECT_NEAR(time_ratio(R"(class=[{name="a",weight=3},{name="b"}])"), 2.0 / 3, 0.02)
          << transport << second;
      EXPECT_NEAR(time_ratio(R"(class=[{name="b"},{name="a",strict=true}])"), 0.5, 0.02)
          << transport << second;
    }
  }
}

TEST(Classes, AStarvedOneWaitsWithoutUsingUpItsRetries) {
  const Result result = on_one_switch(
      {R"(class=[{name="a",strict=true},{name="b"}])", "transport.timeout=20us",
       "transport.retries=3", "switch.buffer=2MB",
       R"(job=[{kind="incast",class="a",placement="0,1",size="40MB"},{kind="incast",class="b",placement="0,2",size="1MB"}])"});
  EXPECT_EQ(result.status, Status::kComplete);
  EXPECT_THAT(result.warnings, testing::ElementsAre(HasSubstr("longer than transport.timeout")));
}

TEST(Classes, ALossyOneDropsBesideALosslessOneThatDoesNot) {
  const Result result = on_one_switch(
      {R"(class=[{name="a"},{name="b",lossless=false}])", "switch.buffer=4MB",
       R"(job=[{kind="incast",class="a",placement="0-4",size="2MB"},{kind="incast",class="b",placement="0,5-8",size="500kB"}])"});
  EXPECT_GT(result.network.drops, 0);
  EXPECT_GT(result.network.pfc_pauses, 0);
  // The first keeps at least its half of the port. The second waits out a timeout for its tail.
  EXPECT_LT(micros(result.jobs[0].time), 2 * roce_micros(8_MB));
  EXPECT_GT(micros(result.jobs[1].time), 4000);
}

TEST(Tenants, OneSharedClassMissesWhatTheRightClassesMeet) {
  for (const JobResult& job : run_example("three-tenants").jobs) {
    EXPECT_TRUE(job.sla.at(0).met) << job.name;
  }
  EXPECT_FALSE(
      run_example("three-tenants", {"job.inference.class=bulk", "job.fine-tuning.class=bulk"})
          .jobs.at(0)
          .sla.at(0)
          .met);
}

TEST(Tenants, RequestsArriveAtTheirRateAndQueueAsTheoryPredicts) {
  const Result result = on_one_switch(
      {R"(job=[{kind="requests",placement="0-1",servers=1,size="16KiB",per_second=400000,duration="50ms"}])"});
  EXPECT_NEAR(static_cast<double>(result.jobs[0].flows), 20'000, 4 * std::sqrt(20'000));
  double total = 0;
  for (const FlowRecord& flow : result.flows) total += micros(flow.end.value() - flow.start);
  // The mean wait of an M/D/1 queue.
  const double service = roce_micros(16_KiB);
  const double load = 0.4 * service;
  EXPECT_NEAR(
      total / static_cast<double>(result.flows.size()) - micros(result.jobs[0].flow_times->min),
      load * service / (2 * (1 - load)), 0.08);
}

TEST(Sla, FiveNinesAllowOneLateFlowInAHundredThousand) {
  FlowTimes times;
  times.add(1s);
  times.add(1ms, 99'999);
  const auto is_met = [&](std::int64_t flows) {
    return check({.latency = 10ms, .share = 0.99999}, {.flows = flows, .flow_times = times})
        .at(0)
        .met;
  };
  EXPECT_TRUE(is_met(100'000));
  EXPECT_FALSE(is_met(100'001)) << "an unfinished flow is late";
}

}  // namespace
}  // namespace sennit::sim::test
