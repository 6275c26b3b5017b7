#include "study/dci.h"

#include <gmock/gmock.h>

#include "study/port_search.h"
#include "support/errors.h"
#include "support/files.h"

namespace sennit::study {
namespace {

DciPlan plan_for(double kilometres, Bandwidth port_rate = 800_Gbps,
                 const scenario::Optics& optics = scenario::read_optics({})) {
  const DciDemand demand{.gpus = 65'536, .nic_rate = 400_Gbps};
  return plan_dci(demand, {demand.ports(port_rate, 2), 1, port_rate, {kilometres * 1000}}, optics);
}

TEST(Dci, AMetroRouteTakesZrOpticsAndNoAmplifierSite) {
  const DciPlan plan = plan_for(100);
  EXPECT_EQ(plan.ports, 65'536 * 400 / (2 * 800));
  EXPECT_EQ(plan.optic.name, "800ZR");
  EXPECT_EQ(plan.fibre_pairs, 16'384 / 32);
  EXPECT_EQ(plan.amplifier_sites, 0);
  EXPECT_EQ(plan.optics_watts, 16'384 * 25);
  EXPECT_EQ(plan.in_flight, 100_MB);
  EXPECT_EQ(plan.buffer, 250_MB);
}

TEST(Dci, ReachChoosesTheOpticAndThenAddsRegenerators) {
  EXPECT_EQ(plan_for(120, 400_Gbps).optic.name, "400ZR");
  EXPECT_EQ(plan_for(121, 400_Gbps).optic.name, "400G ZR+");
  EXPECT_EQ(plan_for(160).amplifier_sites, 1);
  EXPECT_EQ(plan_for(161).amplifier_sites, 2);
  EXPECT_EQ(plan_for(1000).regenerator_sites, 0);
  EXPECT_EQ(plan_for(2001).regenerator_sites, 2);
  EXPECT_EQ(plan_for(100, 3200_Gbps).optics, 16'384);  // Four waves a port.
}

TEST(Dci, AUsersFileReplacesWhatItStates) {
  const test::ScratchFolder folder;
  const auto read = [&](std::string_view text) {
    return scenario::read_optics(folder.write("optics.toml", text));
  };
  EXPECT_EQ(plan_for(100, 800_Gbps, read("band_ghz = 9600")).fibre_pairs, 16'384 / 64);
  EXPECT_EQ(plan_for(100, 800_Gbps, read(scenario::default_optics_file())).fibre_pairs,
            16'384 / 32);
  EXPECT_THAT(test::refusal_of([&] { read("\n[[optic]]\nname = \"mine\""); }),
              testing::HasSubstr("optics.toml:2:1: optic.0.rate is missing"));
}

PortSearch search_ports(double efficiency, const std::vector<std::string>& settings) {
  // Sixteen flows cross at once, each of which could fill a port, for 83 ms.
  std::string text = R"(
    engine = "flow"
    fabric = { gpus = 32, tiers = 1, radix = 16, link_rate = "100Gbps" }
    sites = { distance = "10km", port_rate = "100Gbps" }
    [[job]]
    kind = "flows"
    flows = [)";
  for (int gpu = 0; gpu < 16; ++gpu) {
    text += "{size='1GB',from=" + std::to_string(gpu) + ",to=" + std::to_string(gpu + 16) + "},";
  }
  PortSearch search =
      prepare_port_search(scenario::Document::parse({"test.toml", text + "]"}, ".", settings),
                          efficiency, scenario::read_optics({}));
  run_port_search(search, {});
  return search;
}

TEST(PortSearch, FindsTheFewestPortsThatAreEnough) {
  for (const int ports : {1, 7, 12, 16}) {
    EXPECT_EQ(search_ports((ports - 0.5) / 16, {}).plan.value().ports, ports);
  }
  EXPECT_THAT(search_ports(0.5, {}).baseline, testing::HasSubstr("on the 2 tiers"));
  EXPECT_EQ(search_ports(0.01, {"sites.routers=3", "sites.ports=9"}).plan.value().ports, 3);
}

TEST(PortSearch, TriesNoMorePortsThanItsRoutersHold) {
  // The NICs of a site could fill 80,000 such ports.
  const PortSearch search =
      search_ports(0.9, {"sites.routers=1", "sites.port_rate=100Mbps", "fabric.link_rate=500Gbps"});
  EXPECT_LT(search.trials.back().ports, 65'000);
  EXPECT_GT(search.trials.back().ports, 64'000);
}

TEST(PortSearch, SaysWhenDistanceAloneCostsTooMuch) {
  const PortSearch search = search_ports(0.95, {"sites.distance=2000km"});
  EXPECT_FALSE(search.plan);
  EXPECT_NEAR(search.trials.at(0).efficiency, 83.2 / (83.2 + 20), 0.002);
  EXPECT_FALSE(search.has_fixed_trunks);
  EXPECT_TRUE(search_ports(0.95, {"sites.trunk_rate=10Gbps"}).has_fixed_trunks);
}

TEST(PortSearch, NeedsSeveralSites) {
  EXPECT_THAT(test::refusal_of([] {
                search_ports(0.95, {"sites.count=1", "fabric.radix=32"});
              }),
              testing::HasSubstr("has one site"));
}

}  // namespace
}  // namespace sennit::study
