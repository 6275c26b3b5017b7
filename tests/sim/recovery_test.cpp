// What losses and trims cost, on both engines.

#include <fmt/format.h>

#include "sim/simulate.h"

namespace sennit::sim::test::recovery {
namespace {

Result on(const char* engine, std::vector<std::string> settings) {
  settings.push_back(std::string("engine=") + engine);
  return simulate(settings);
}

TEST(Recovery, MrcResendsOnlyWhatADeadUplinkTookAndNeedsNoTimeout) {
  std::vector<std::string> flows;
  flows.reserve(8);
  for (int gpu = 0; gpu < 8; ++gpu)
    flows.push_back(fmt::format(R"({{from={},to={},size="2MB"}})", gpu + 32, gpu));
  const Result result =
      on("packet", {R"(fabric={gpus=128,radix=16,link_rate="400Gbps"})",
                    fmt::format(R"(job=[{{kind="flows",flows=[{}]}}])", fmt::join(flows, ",")),
                    R"(fault=[{kind="down",target="plane0/leaf0/up0"}])"});
  EXPECT_GT(result.network.drops, 100);
  EXPECT_EQ(result.network.retransmits, result.network.drops);
  // Sending takes 42 us and finding the last loss 25 us. A lost resend would add an RTO of 33 us.
  EXPECT_LT(micros(result.time), 85);
}

TEST(Recovery, MrcLearnsThatASlowPortsPacketsAreOnlyLate) {
  const Result result =
      on("packet", {R"(fabric={gpus=32,radix=8,planes=4,link_rate="100Gbps"})",
                    R"(job=[{kind="flows",flows=[{from=20,to=3,size="200MB"}]}])",
                    R"(fault=[{kind="slow",target="gpu3/plane0",rate="10Gbps"}])"});
  // A quarter of the bytes pass at a tenth of 100G, once the first few rounds are over.
  EXPECT_THAT(micros(result.time) / wire_micros(50_MB, 0.1), between(0.85, 1.02));
}

TEST(Recovery, BothEnginesLoseTheSameTailsUnderRoce) {
  for (const char* op : {"all-to-all", "all-reduce"}) {
    int timeouts = 0;
    for (int seed = 1; seed <= 10; ++seed) {
      const std::vector<std::string> settings{
          fmt::format("seed={}", seed), R"(fabric={gpus=32,radix=16,planes=2,link_rate="200Gbps"})",
          R"(transport={kind="roce",timeout="10ms"})",
          fmt::format(R"(job=[{{kind="collective",op="{}",algorithm="direct",size="512KiB"}}])",
                      op),
          R"(fault=[{kind="loss",target="plane0/leaf0/up0",probability=0.005}])"};
      const std::int64_t of_packets = on("packet", settings).time / 10ms;
      EXPECT_EQ(on("flow", settings).time / 10ms, of_packets) << op << ' ' << seed;
      timeouts += of_packets > 0 ? 1 : 0;
    }
    EXPECT_THAT(timeouts, between(1, 9)) << op;
  }
}

TEST(Recovery, ACrowdOfSmallWindowsPaysForItsTrims) {
  // This is too many connections to rehearse, and each leaf's uplinks carry a third of its NICs.
  const std::vector<std::string> settings{
      R"(fabric={gpus=384,radix=64,oversubscription=3,link_rate="100Gbps"})",
      R"(job=[{kind="collective",op="all-to-all",algorithm="direct",size="3MiB"}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.trims, packets.network.data_packets);
  EXPECT_NEAR(micros(on("flow", settings).time) / micros(packets.time), 1, 0.1);
}

std::vector<std::string> incast_between_sites(const char* size, const char* distance) {
  return {R"(fabric={gpus=48,planes=2,radix=8,link_rate="100Gbps",link_delay="0.2us"})",
          fmt::format(R"(sites={{count=3,distance="{}",ports=2,port_rate="800Gbps"}})", distance),
          fmt::format(R"(job=[{{kind="incast",size="{}"}}])", size)};
}

TEST(Recovery, AnIncastBetweenSitesIsNotTrimmedRoundAfterRound) {
  // A round trip is 1 ms: one for the burst, and at most two and a half for what was trimmed.
  EXPECT_LT(micros(on("packet", incast_between_sites("80kB", "100km")).time), 3600);
}

TEST(Recovery, AShortBurstBetweenSitesCostsBothEnginesItsTrims) {
  for (const char* size : {"12kB", "300kB"}) {
    const auto settings = incast_between_sites(size, "10km");
    const Result packets = on("packet", settings);
    EXPECT_GT(packets.network.trims, 0) << size;
    EXPECT_NEAR(micros(on("flow", settings).time) / micros(packets.time), 1, 0.25) << size;
  }
}

TEST(Recovery, AClassThatAStrictOneSqueezesKeepsItsOwnQueues) {
  const std::vector<std::string> settings{
      R"(fabric={gpus=48,planes=2,radix=16,link_rate="400Gbps",oversubscription=3})",
      R"(sites={count=3,distance="10km",ports=4,port_rate="100Gbps"})",
      R"(class=[{name="a",strict=true},{name="b"}])",
      R"(job=[{kind="collective",op="reduce",size="2700kB",placement="0-41",class="a"},
              {kind="permutation",size="80kB",class="b"}])"};
  EXPECT_LT(on("flow", settings).time, on("packet", settings).time * 3 / 2);
}

TEST(Recovery, ALaterRequestShowsALostTailBeforeTheTimeout) {
  const std::vector<std::string> settings{
      "seed=4", R"(fabric={gpus=16,radix=8,link_rate="400Gbps"})", "transport.kind=roce",
      R"(job=[{kind="requests",placement="0,13-15",servers=1,size="4kB",per_second=200000,duration="3ms"}])",
      R"(fault=[{kind="loss",target="gpu0",probability=0.015}])"};
  for (const char* engine : {"packet", "flow"}) {
    const Percentiles times = on(engine, settings).jobs[0].flow_times.value();
    EXPECT_GT(times.max, 2 * times.median) << engine;
    EXPECT_LT(times.p99, 100us) << engine;
  }
}

TEST(Recovery, TimeoutsAllOverOneStepRunSideBySide) {
  const std::vector<std::string> settings{
      R"(fabric={gpus=20,radix=8,link_rate="400Gbps"})", "transport.kind=roce",
      R"(job=[{kind="collective",size="8MB",algorithm="halving-doubling"}])",
      R"(fault=[{kind="loss",target="plane0",probability=0.005}])"};
  // Ten steps, and an RTO of 4.2 ms.
  EXPECT_THAT(micros(on("flow", settings).time), between(4200, 11 * 4200));
}

}  // namespace
}  // namespace sennit::sim::test::recovery
