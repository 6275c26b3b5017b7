#include <fmt/format.h>

#include "sim/analysis/cluster.h"
#include "sim/simulate.h"
#include "support/errors.h"

namespace sennit::sim::test {
namespace {

/// A round trip of 200 us, in which the long link carries 2.5 MB. GPUs 8 to 15 are the far site.
constexpr std::string_view kTwoSites = R"(
engine = "packet"
fabric = { gpus = 16, radix = 8, link_rate = "100Gbps" }
sites = { distance = "20km", port_rate = "100Gbps" }
job = [{ kind = "flows", flows = [{ from = 0, to = 8, size = "1B" }] }]
)";

constexpr double kRoundTripMicros = 200;
constexpr Bytes kLinkBdp = 2500_kB;

Result between_sites(const std::vector<std::string>& settings) {
  return run(scenario_with(settings, kTwoSites).simulation, {.keep_flows = true});
}

std::string flows_of(const std::vector<std::pair<int, int>>& pairs, Bytes size) {
  std::vector<std::string> flows;
  flows.reserve(pairs.size());
  for (const auto& [from, to] : pairs) {
    flows.push_back(fmt::format(R"({{from={},to={},size="{}B"}})", from, to, size));
  }
  return fmt::format("job.0.flows=[{}]", fmt::join(flows, ","));
}

std::string four_crossing(Bytes size) { return flows_of({{0, 8}, {1, 9}, {2, 10}, {3, 11}}, size); }

Bytes long_haul_queue(const Result& result) {
  const auto link = std::ranges::find(result.hottest_links, "site0/site1/port0", &LinkLoad::port);
  return link == result.hottest_links.end() ? -1 : link->peak_queue;
}

TEST(SitesCluster, CountsPetabitsBetweenSites) {
  const Simulation simulation =
      scenario_with({"sites.ports=16384", "sites.port_rate=800Gbps"}, kTwoSites).simulation;
  const transport::PacketSizes sizes = simulation.sizes();
  const double payload_share =
      static_cast<double>(sizes.payload) / static_cast<double>(sizes.full_packet());
  const workload::Cluster cluster =
      cluster_of(simulation, simulation.jobs[0].placement, collective::built_in_algorithms());
  EXPECT_NEAR(cluster.long_haul.rate / 800_Gbps, 16384 * payload_share, 1e-3);
}

class SitesEngine : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] static Result simulate(std::vector<std::string> settings) {
    settings.push_back("engine=" + GetParam());
    return between_sites(settings);
  }
};

TEST_P(SitesEngine, EachPairOfSitesHasItsOwnRoundTrip) {
  const Result result =
      simulate({"fabric.gpus=24", "sites.count=3", flows_of({{0, 1}, {0, 8}, {0, 16}}, 1),
                R"(sites.pair=[{between=[2,0],distance="2000km",fibre="hollow-core"}])"});
  const auto micros_of = [&](int flow) {
    return micros(result.flows.at(flow).end.value().time_since_epoch());
  };
  EXPECT_NEAR(micros_of(0), 4, 0.2);
  EXPECT_NEAR(micros_of(1), 8 + 2 * 20 * 5, 0.2);
  EXPECT_NEAR(micros_of(2), 8 + 2 * 2000 * 3.3, 0.2);
  EXPECT_EQ(result.network.inter_site_bytes, 2);
}

TEST_P(SitesEngine, IncastKeepsTheNarrowLinkFull) {
  const Result result = simulate({four_crossing(25_MB)});
  EXPECT_THAT((micros(result.time) - kRoundTripMicros) / wire_micros(100_MB, 1), between(1, 1.08));
  EXPECT_EQ(result.network.inter_site_bytes, 100_MB);
}

TEST_P(SitesEngine, QueuePairsMakeUpForAShortSequenceRange) {
  // The path holds 610 packets.
  const std::vector<std::string> settings{flows_of({{0, 8}}, 20_MB), "transport.psn_range=128"};
  EXPECT_NEAR(micros(simulate(settings).time), wire_micros(20_MB, 1) + kRoundTripMicros, 20);
  const Result alone = simulate({settings[0], settings[1], "transport.queue_pairs=1"});
  EXPECT_THAT(micros(alone.time) / (20e6 / (128 * 4096) * 210), between(0.98, 1.04));
}

TEST_P(SitesEngine, ALocalAndARemoteFlowShareTheLastHop) {
  // The far sender has eight queue pairs and the near one has one, yet each gets half.
  const Result result = simulate({flows_of({{0, 8}, {9, 8}}, 100_MB), "transport.psn_range=192"});
  EXPECT_THAT(micros(result.jobs[0].flow_times.value().min) / wire_micros(200_MB, 1),
              between(0.8, 1.03));
}

TEST_P(SitesEngine, ACutFibreLeavesTheOtherPortsToCarryOn) {
  const Result result = simulate({four_crossing(25_MB), "sites.ports=2",
                                  R"(fault=[{kind="down",target="site0/site1/port1",at="1ms"}])"});
  // Two ports for a millisecond, and one for the rest.
  EXPECT_THAT(micros(result.time) / (wire_micros(100_MB, 1) - 1000), between(1, 1.25));
  EXPECT_GT(result.faults.at(0).packets_lost, 0);
}

TEST_P(SitesEngine, ACutRouteStallsUnlessItIsRepaired) {
  const std::string job = flows_of({{0, 8}}, 10_MB);
  const std::string cut = R"(fault=[{kind="down",target="site0/site1/fibre0",at="400us"}])";
  const Result stalled = simulate({job, cut, "transport.retries=2"});
  EXPECT_EQ(stalled.status, Status::kStalled);
  EXPECT_THAT(stalled.waiting.at(0), HasSubstr("site0/site1/fibre0"));
  // After the repair, at most a timeout of 1.05 ms, the flow's own time and two round trips.
  EXPECT_THAT(micros(simulate({job, cut, "fault.0.until=5ms"}).time), between(5400, 7400));
}

TEST_P(SitesEngine, ALossCostsGoBackNARoundTripAndSelectiveResendAPacket) {
  const std::string job = flows_of({{0, 8}}, 100_MB);
  const std::string loss = R"(fault=[{kind="loss",target="site0/site1",probability=0.002}])";
  // Under go-back-N, one packet in 500 wastes the 625 that follow it. The short timeout keeps
  // the chance loss of a resend from swamping that.
  const std::string roce = R"(transport={kind="roce",timeout="1ms"})";
  EXPECT_THAT(micros(simulate({job, loss, roce}).time) / wire_micros(100_MB, 1),
              between(0.8 * 2.25, 1.3 * 2.25));
  EXPECT_THAT(micros(simulate({job, loss}).time) / wire_micros(100_MB, 1), between(1, 1.1));
}

INSTANTIATE_TEST_SUITE_P(Both, SitesEngine, testing::Values("packet", "flow"));

TEST(Sites, AHundredMegabytesAreInFlightBeforeFeedbackCanAct) {
  const Result result = between_sites({"fabric.link_rate=800Gbps", R"(sites={distance="100km"})",
                                       flows_of({{0, 8}, {1, 9}}, 1_GiB), "time_limit=1ms"});
  // Two senders offer twice what the link takes, so as much again waits for it.

  const auto link = std::ranges::find(result.hottest_links, "site0/site1/port0", &LinkLoad::port);
  ASSERT_NE(link, result.hottest_links.end());
  EXPECT_NEAR(static_cast<double>(link->bytes), 100e6, 1e6);
  EXPECT_NEAR(static_cast<double>(link->peak_queue), 100e6, 1e6);
}

TEST(Sites, PfcHoldsWithARoundTripOfHeadroomAndDropsWithLess) {
  // The far receiver stops, so everything that is on the link must be stored.
  const auto with = [](const std::string& buffer) {
    return between_sites({R"(transport={kind="roce",cc="none"})", flows_of({{0, 8}}, 20_MB),
                          R"(fault=[{kind="pause-storm",target="gpu8",until="1ms"}])",
                          "sites.buffer=" + buffer})
        .network;
  };
  const Counters deep = with("2.55MB");
  EXPECT_EQ(deep.drops, 0);
  EXPECT_GT(deep.pfc_pauses, 0);
  EXPECT_GE(with("1.25MB").headroom_overflows * 4178, kLinkBdp / 2 - 50_kB);
}

TEST(Sites, NearSourceNoticesStopTheQueueBeforeItOverflows) {
  for (const std::string kind : {"transport.kind=mrc", "transport.kind=roce"}) {
    SCOPED_TRACE(kind);
    // Four senders at line rate queue three round trips' worth before a mark can come back.
    EXPECT_GT(long_haul_queue(between_sites({kind, four_crossing(12_MB)})), 2 * kLinkBdp);
    const Result told = between_sites({kind, four_crossing(12_MB), "sites.near_source=true"});
    EXPECT_THAT(long_haul_queue(told), between(0, kLinkBdp));
    EXPECT_EQ(told.network.trims + told.network.pfc_pauses, 0);
    EXPECT_LT(micros(told.time), 1.15 * wire_micros(48_MB, 1) + kRoundTripMicros);
  }
}

TEST(Sites, ALocalAndARemoteRoceFlowShareTheLastHop) {
  const Result result = between_sites({"transport.kind=roce", flows_of({{0, 8}, {9, 8}}, 100_MB)});
  EXPECT_GT(micros(result.jobs[0].flow_times.value().min), 0.75 * wire_micros(200_MB, 1));
}

TEST(Sites, ConnectionsWithinASiteAreAsWithoutTheOthers) {
  const std::string job = flows_of({{1, 0}, {2, 0}}, 2_MB);
  EXPECT_NEAR(micros(between_sites({job, "sites.distance=2000km"}).time),
              micros(between_sites({job, "sites.count=1", "fabric.gpus=8"}).time), 10);
}

TEST(Sites, SettingsAreHonouredOrRefused) {
  const auto refusal = [](const std::vector<std::string>& settings) {
    return sennit::test::refusal_of([&] { scenario_with(settings, kTwoSites); });
  };
  EXPECT_THAT(refusal({"sites.count=3"}), HasSubstr("write a multiple of 3"));
  EXPECT_THAT(refusal({"sites.distance=100"}), HasSubstr("has no unit"));
  EXPECT_THAT(refusal({"sites.routers=2"}), HasSubstr("leaves some with no link"));
  EXPECT_THAT(refusal({"sites.pair=[{between=[1,1]}]"}), HasSubstr("does not name two sites"));
  EXPECT_THAT(refusal({"transport.timeout=100us"}), HasSubstr("is too small"));
  EXPECT_THAT(refusal({"transport.kind=roce", "sites.headroom=1GB"}), HasSubstr("below XOFF"));
  EXPECT_THAT(refusal({"transport.cc=none", "sites.near_source=true"}), HasSubstr("heeds it"));
  EXPECT_THAT(refusal({"engine=flow", "sites.near_source=true"}), HasSubstr("sites.near_source"));
  EXPECT_THAT(scenario_with({"sites.ecn_min_rtts=3"}, kTwoSites).findings.warnings,
              testing::ElementsAre(HasSubstr("marks nothing")));
}

}  // namespace
}  // namespace sennit::sim::test
