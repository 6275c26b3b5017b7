// MRC's bursts between sites, where each round of resends costs a long round trip.

#include <fmt/core.h>

#include "scenario/run_scenario.h"
#include "sim/simulate.h"
#include "support/errors.h"

namespace sennit::sim::test::bursts {
namespace {

using Settings = std::vector<std::string>;

Result on(const char* engine, Settings settings) {
  settings.push_back(std::string("engine=") + engine);
  return simulate(settings);
}

double flows_over(const Result& packets, const Settings& settings) {
  return micros(on("flow", settings).time) / micros(packets.time);
}

TEST(BurstsBetweenSites, OneSenderDoesNotOverrunLinksThatAreSlowerThanItsNic) {
  const Result packets =
      on("packet", {R"(fabric={gpus=8,radix=8,link_rate="400Gbps"})",
                    R"(sites={distance="50km",port_rate="200Gbps",buffer="100kB"})",
                    R"(job=[{kind="flows",flows=[{from=0,to=4,size="20MB"}]}])"});
  EXPECT_EQ(packets.network.trims, 0);
  EXPECT_NEAR(micros(packets.time), wire_micros(20_MB, 2) + 500, 15);
}

TEST(BurstsBetweenSites, AChainWaitsForItsSlowCrossing) {
  const Settings settings{
      R"(fabric={gpus=16,radix=8,link_rate="400Gbps"})",
      R"(sites={distance="50km",port_rate="200Gbps",buffer="300kB"})",
      R"(job=[{kind="collective",op="gather",algorithm="ring",size="26MB",placement="0-12"}])"};
  // Five pieces of 2 MB cross at 200G, and the last has 250 us of fibre and seven more hops to go.
  const double least = wire_micros(10_MB, 2) + 250 + 7 * wire_micros(2_MB, 4);
  for (const char* engine : {"packet", "flow"})
    EXPECT_THAT(micros(on(engine, settings).time) / least, between(1, 1.15)) << engine;
}

TEST(BurstsBetweenSites, AnUnluckyConnectionKeepsAWindowForItsResends) {
  const Settings settings{
      R"(fabric={gpus=12,radix=8,link_rate="400Gbps"})",
      R"(sites={count=3,distance="80km",port_rate="400Gbps",buffer="500kB"})",
      R"(job=[{kind="collective",op="all-to-all",algorithm="direct",size="30MB"}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.trims, 10'000);
  // Each route carries 40 MB, and a round trip of 800 us passes before and after the resends.
  EXPECT_LT(micros(packets.time), wire_micros(40_MB, 4) + 2 * 800);
  EXPECT_NEAR(flows_over(packets, settings), 1, 0.1);
}

TEST(BurstsBetweenSites, AnIncastThatLosesItsTrimmedHeadersIsResentOnce) {
  const Settings settings{R"(fabric={gpus=72,radix=64,link_rate="100Gbps"})",
                          R"(sites={count=3,distance="200km",ports=2,port_rate="400Gbps"})",
                          R"(job=[{kind="incast",size="500kB"}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.drops, 0);
  // Most packets are trimmed once. If their resends were too, trims would outnumber them.
  EXPECT_LT(packets.network.trims, 71 * 550_kB / 4096);
  EXPECT_NEAR(flows_over(packets, settings), 1, 0.15);
}

TEST(BurstsBetweenSites, SendersThatAreTrimmedTogetherDoNotResendInStep) {
  // With five queue pairs each, one packet from all would be several times the last hop's queue.
  const Settings settings{R"(fabric={gpus=32,radix=64,planes=2,link_rate="100Gbps"})",
                          R"(sites={count=4,distance="1000km"})",
                          R"(job=[{kind="incast",size="850kB"}])"};
  const Result packets = on("packet", settings);
  // Two round trips of 10 ms, and half of one over which the resends are spread.
  EXPECT_THAT(micros(packets.time), between(20'000, 26'000));
  EXPECT_NEAR(flows_over(packets, settings), 1, 0.1);
}

TEST(BurstsBetweenSites, ALaterJobDoesNotUndoATrim) {
  const Settings settings{
      R"(fabric={gpus=16,radix=16,oversubscription=3,rails=true,link_rate="100Gbps"})",
      R"(node={gpu="a100",gpus=4})", R"(sites={distance="1000km",port_rate="400Gbps"})",
      R"(job=[{kind="incast",size="120kB",placement="0-14"},
              {kind="collective",op="all-reduce",size="200kB"}])"};
  for (const char* engine : {"packet", "flow"})
    EXPECT_THAT(micros(on(engine, settings).time), between(20'000, 26'000)) << engine;
}

/// Two messages reach one GPU together, whose last hop queues about 80 kB.
Settings two_to_one(const char* size) {
  return {R"(fabric={gpus=8,radix=8,link_rate="100Gbps"})", R"(sites={distance="100km"})",
          fmt::format(R"(job=[{{name="pair",kind="incast",size="{}",placement="0,4-5"}}])", size)};
}

TEST(BurstsBetweenSites, FlowsRefuseOnlyACloseCallInAShortJob) {
  const auto refusal = [](const char* size) {
    return sennit::test::refusal_of([&] { on("flow", two_to_one(size)); });
  };
  EXPECT_THAT(refusal("80kB"), testing::AllOf(HasSubstr(R"(the bursts of job "pair" overflow)"),
                                              HasSubstr(R"(write engine = "packet")")));
  for (const char* size : {"20kB", "1MB", "10GB"})
    EXPECT_THAT(refusal(size), HasSubstr("nothing was refused")) << size;
}

TEST(BurstsBetweenSites, AutoTurnsToPacketsWhereFlowsRefuse) {
  Settings settings = two_to_one("80kB");
  const Result packets = on("packet", settings);
  settings.emplace_back("engine=flow");
  scenario::Scenario scenario = scenario_with(settings);
  EXPECT_THROW(scenario::run(scenario), InputError);
  // A run that is large enough for `auto` to take flows would be too slow for a test.
  scenario.simulation.engine_reason = "it is large";
  const Result result = scenario::run(scenario);
  EXPECT_EQ(result.engine, "packet");
  EXPECT_THAT(result.engine_reason, HasSubstr("only packets can answer"));
  EXPECT_EQ(result.time, packets.time);
}

}  // namespace
}  // namespace sennit::sim::test::bursts
