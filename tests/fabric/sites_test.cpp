#include "fabric/sites.h"

#include <map>
#include <set>

#include <gmock/gmock.h>

#include "fabric/forwarding/ecmp.h"
#include "fabric/forwarding/srv6.h"
#include "fabric/inventory.h"
#include "fabric/router.h"
#include "support/errors.h"

namespace sennit::fabric {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Three sites of 12 GPUs, which leaves the last leaf partly filled, on two planes.
Sites three_sites(int tiers, int ports = 5, int routers = 2) {
  SitesDesign design{3, ports, 800_Gbps, std::vector<FibreRoute>(9, {100e3}), routers};
  design.routes[0 * 3 + 2] = design.routes[2 * 3 + 0] = {1000e3, Fibre::kHollowCore};
  return {shape_of({.gpus = 12,
                    .planes = 2,
                    .tiers = tiers,
                    .radix = {tiers > 2 ? 6 : 16},
                    .link_rate = 100_Gbps,
                    .link_delay = 1us}),
          design};
}

std::vector<std::string> names_of(const Sites& sites, const std::vector<PortId>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortId port : ports) names.push_back(sites.port_name(port));
  return names;
}

class SitesOfTiers : public testing::TestWithParam<int> {
 protected:
  Sites sites = three_sites(GetParam());
};

TEST_P(SitesOfTiers, EveryLinkLeadsBackAndItsNameResolves) {
  for (NodeId node = 0; node < static_cast<NodeId>(sites.node_count()); ++node) {
    for (int index = 0; index < sites.port_count(node); ++index) {
      const PortId port{node, index};
      const std::optional<Link> link = sites.link(port);
      if (!link) continue;
      EXPECT_EQ(sites.link(link->far).value().far, port);
      EXPECT_EQ(sites.kind_of(link->far).delay, sites.kind_of(port).delay);
      EXPECT_THAT(sites.resolve(sites.port_name(port)), ElementsAre(port));
    }
  }
}

TEST_P(SitesOfTiers, EntropyValuesNameEachPathOnceAndLoadLongHaulPortsEqually) {
  const Route route = sites.route(11, 13);
  std::set<std::vector<PortId>> paths;
  std::map<PortId, std::uint32_t> uses;
  for (std::uint32_t value = 0; value < route.paths; ++value) {
    const Entropy entropy(1, value);
    const std::vector<PortId> path = trace_path(sites, {11, 13, entropy}, kSrv6, 0);
    ASSERT_EQ(std::ssize(path), route.links);
    EXPECT_EQ(sites.link(path.back())->far, (PortId{13, 1}));
    paths.insert(path);
    ++uses[path[GetParam() + 1]];
    // A reply crosses by the same link.
    const std::vector<PortId> back = trace_path(sites, {13, 11, entropy}, kSrv6, 0);
    EXPECT_EQ(sites.link(back[GetParam() + 1])->far, path[GetParam() + 1]);
  }
  EXPECT_EQ(paths.size(), route.paths);
  EXPECT_THAT(uses, testing::AllOf(testing::SizeIs(5),
                                   testing::Each(testing::Pair(testing::_, route.paths / 5))));
}

TEST_P(SitesOfTiers, HashedPathsArriveAndKeepToNextHops) {
  for (std::uint32_t value = 0; value < 36 * 8; ++value) {
    const FlowLabel flow{30, value % 36, Entropy(0, value)};
    if (flow.destination == flow.source) continue;
    const std::vector<PortId> path = trace_path(sites, flow, kEcmp, 7);
    EXPECT_EQ(sites.link(path.back())->far.node, flow.destination);
    for (const PortId port : std::span(path).subspan(1)) {
      EXPECT_THAT(sites.next_hops(port.node, flow.destination, {}), testing::Contains(port.port));
    }
  }
}

TEST_P(SitesOfTiers, TheFarBorderRouterStartsASecondUsidList) {
  const FlowLabel flow{3, 35, Entropy(1, sites.route(3, 35).paths - 2)};
  std::vector<UsidAddress> lists = srv6_addresses(sites, flow);
  ASSERT_EQ(lists.size(), 2);
  const std::vector<PortId> path = trace_path(sites, flow, kSrv6, 0);
  UsidAddress* list = lists.data();
  for (const PortId port : std::span(path).subspan(1)) {
    const NodeId node = sites.local(port.node).node;
    if (!sites.is_border(port.node)) {
      EXPECT_EQ(list->active(), usid_of(sites.site(), node));
      list->shift();
    } else if (sites.kind_of(port).between_sites) {
      EXPECT_EQ(list->active(), 1 + sites.site().switches_per_plane() + node);
      list->shift();
      EXPECT_EQ(list->active(), kFirstDownlinkUsid + port.port - sites.trunks_per_router());
    } else {
      ++list;
    }
  }
  EXPECT_EQ(list->active(), kFirstDownlinkUsid + path.back().port);
}

INSTANTIATE_TEST_SUITE_P(OneToFour, SitesOfTiers, testing::Range(1, 5));

TEST(Sites, EachPairHasItsOwnFibre) {
  const Sites sites = three_sites(2);
  EXPECT_EQ(sites.route(0, 11).delay, 4us);
  EXPECT_EQ(sites.route(0, 12).delay, 6us + 100 * 5us);
  EXPECT_EQ(sites.route(24, 0).delay, 6us + 1000 * 3300ns);
  EXPECT_EQ(sites.longest_route().delay, sites.route(24, 0).delay);
}

TEST(Sites, RoutingAvoidsARouterWhoseLinksAreCut) {
  const Sites sites = three_sites(1, 2);
  const NodeId leaf = sites.link({0, 0})->far.node;
  const PortId cut = sites.resolve("site0/site1/port0")[0];
  const LinkPredicate is_cut = [&](PortId port) { return port == cut; };
  EXPECT_THAT(sites.next_hops(leaf, 12, is_cut), ElementsAre(16 + 1));
  EXPECT_THAT(sites.next_hops(leaf, 24, is_cut), ElementsAre(16, 16 + 1));
}

TEST(Sites, TargetsNameFibresRoutersAndWholeRoutes) {
  const Sites sites = three_sites(2, 34);
  EXPECT_THAT(names_of(sites, sites.resolve("site2/site1/fibre1")),
              ElementsAre("site2/site1/port32", "site2/site1/port33"));
  EXPECT_EQ(sites.resolve("site0/site1").size(), 34);
  EXPECT_EQ(sites.resolve("site0/site*").size(), 2 * 34);
  EXPECT_EQ(sites.resolve("site1/border0").size(), sites.trunks_per_router() + 2 * 17);
  EXPECT_EQ(sites.resolve("plane1/spine0").size(), 3 * sites.resolve("site2/plane1/spine0").size());
  const auto refusal = [&](const char* target) {
    return test::refusal_of([&] { std::ignore = sites.resolve(target); });
  };
  EXPECT_THAT(refusal("site1/site1"), HasSubstr("to itself"));
  EXPECT_THAT(refusal("site0/site3"), HasSubstr("only site0 to site2"));
  EXPECT_THAT(refusal("site0/gpu1"), HasSubstr("write it like site0/site1"));
}

TEST(Sites, TheInventoryCountsTrunksAsOrdinaryLinks) {
  // Each of two leaves a site has its 12 GPUs' worth of trunks, 6 links to each router.
  const Inventory inventory = take_inventory(three_sites(1), kSrv6);
  EXPECT_EQ(inventory.switches, 3 * (2 + 2));
  EXPECT_EQ(inventory.links, 3 * 2 * (12 + 12) + 3 * 5);
  EXPECT_EQ(inventory.interconnect.value().coherent_optics, 2 * 3 * 5);
  EXPECT_EQ(inventory.longest_path_switches, 4);
}

}  // namespace
}  // namespace sennit::fabric
