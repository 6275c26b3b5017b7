#include "fabric/clos.h"

#include <set>

#include <gmock/gmock.h>

#include "fabric/forwarding/ecmp.h"
#include "fabric/forwarding/srv6.h"
#include "fabric/inventory.h"
#include "fabric/router.h"
#include "support/errors.h"

namespace sennit::fabric {
namespace {

using testing::HasSubstr;

Clos clos_of(ClosDesign design) {
  if (design.link_rate == Bandwidth()) design.link_rate = 100_Gbps;
  return Clos(shape_of(design));
}

/// Of any depth, partly filled, oversubscribed or on rails.
Clos random_clos(Random& random) {
  for (;;) {
    const int tiers = 1 + static_cast<int>(random.below(4));
    ClosDesign design{.planes = 1 + static_cast<int>(random.below(8)),
                      .rails = 1 << random.below(3),
                      .tiers = tiers};
    design.gpus = design.rails * static_cast<int>(2 + random.below(3 << (2 * tiers)));
    for (int tier = 0; tier < tiers; ++tier) {
      design.radix.push_back(4 + 4 * static_cast<int>(random.below(3)));
    }
    if (tiers > 1 && random.chance(0.4)) design.oversubscription = {3};
    try {
      return clos_of(design);
    } catch (const DesignError&) {
      continue;  // The GPUs did not fit.
    }
  }
}

FlowLabel random_flow(const Clos& clos, Random& random) {
  const NodeId from = random.below(clos.gpu_count());
  return {from, (from + 1 + random.below(clos.gpu_count() - 1)) % clos.gpu_count(),
          Entropy(static_cast<int>(random.below(clos.planes())), random.below(1 << 20))};
}

/// Forwards by the 128-bit addresses alone, as switches with static tables would.
std::vector<NodeId> follow_addresses(const Clos& clos, const FlowLabel& flow) {
  std::vector<UsidAddress> addresses = srv6_addresses(clos, flow);
  std::vector<NodeId> nodes{clos.link({flow.source, addresses[0].bytes()[3]})->far.node};
  while (!clos.is_gpu(nodes.back())) {
    const NodeId here = nodes.back();
    EXPECT_EQ(addresses[0].active(), usid_of(clos, here));
    addresses[0].shift();
    if (addresses[0].active() == 0) addresses.erase(addresses.begin());
    std::map<Usid, NodeId> table;
    for (int port = 0; port < clos.port_count(here); ++port) {
      const std::optional<Link> link = clos.link({here, port});
      if (!link) continue;
      table[clos.is_gpu(link->far.node) ? static_cast<Usid>(kFirstDownlinkUsid + port)
                                        : usid_of(clos, link->far.node)] = link->far.node;
    }
    nodes.push_back(table.at(addresses.at(0).active()));
  }
  return nodes;
}

class EveryClos : public testing::TestWithParam<int> {
 protected:
  Random random{static_cast<std::uint64_t>(GetParam())};
  Clos clos = random_clos(random);
};

TEST_P(EveryClos, BothEndsOfALinkAgreeAndItsNameFindsIt) {
  for (int node = 0; node < clos.node_count(); ++node) {
    const PortId port{static_cast<NodeId>(node),
                      static_cast<int>(random.below(clos.port_count(node)))};
    const std::optional<Link> link = clos.link(port);
    if (!link) continue;
    EXPECT_EQ(clos.link(link->far).value().far, port);
    EXPECT_EQ(clos.resolve(clos.port_name(port)), std::vector{port});
  }
}

TEST_P(EveryClos, BothModesDeliverOverAShortestPath) {
  for (int round = 0; round < 100; ++round) {
    const FlowLabel flow = random_flow(clos, random);
    for (const Forwarding& mode : {kSrv6, kEcmp}) {
      const std::vector<PortId> path = trace_path(clos, flow, mode, 1);
      EXPECT_EQ(clos.link(path.back())->far, (PortId{flow.destination, flow.entropy.plane()}));
      EXPECT_EQ(path.size(), clos.route(flow.source, flow.destination).links);
      EXPECT_LE(path.size(), clos.longest_route().links);
    }
  }
}

TEST_P(EveryClos, ShiftingTheAddressTakesTheSamePathAsTheCompactForm) {
  for (int round = 0; round < 50; ++round) {
    const FlowLabel flow = random_flow(clos, random);
    std::vector<NodeId> compact;
    for (const PortId port : trace_path(clos, flow, kSrv6, 1)) {
      compact.push_back(clos.link(port)->far.node);
    }
    EXPECT_EQ(follow_addresses(clos, flow), compact);
  }
}

TEST_P(EveryClos, EachEntropyValueIsAPathOfItsOwnAndTheSameOneBackwards) {
  const auto [from, to] = clos.farthest_gpus();
  std::set<std::vector<PortId>> paths;
  for (std::uint32_t path = 0; path < clos.route(from, to).paths; ++path) {
    const std::vector<PortId> out = trace_path(clos, {from, to, Entropy(0, path)}, kSrv6, 1);
    std::vector<PortId> back = trace_path(clos, {to, from, Entropy(0, path)}, kSrv6, 1);
    std::ranges::reverse(back);
    for (PortId& port : back) port = clos.link(port)->far;
    EXPECT_EQ(out, back);
    EXPECT_TRUE(paths.insert(out).second);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, EveryClos, testing::Range(0, 20));

TEST(Inventory, ReproducesTheMrcPapersTwoDesigns) {
  const Inventory two =
      take_inventory(clos_of({.gpus = 131072, .planes = 8, .radix = {512}}), kSrv6);
  EXPECT_EQ(two.switches, 8 * (512 + 256));
  EXPECT_EQ(two.links, 131072 * 8 * 2);
  EXPECT_EQ(two.optics, 131072 * 4);
  EXPECT_EQ(two.longest_path_switches, 3);
  EXPECT_EQ(two.paths, 8 * 256);
  EXPECT_EQ(two.bisection, 100e9 * 65536);

  const Inventory three =
      take_inventory(clos_of({.gpus = 65536, .radix = {64}, .link_rate = 800_Gbps}), kSrv6);
  EXPECT_EQ(three.switches, 2048 + 2048 + 1024);
  EXPECT_EQ(three.optics, 65536 * 6);
  EXPECT_EQ(three.longest_path_switches, 5);
}

TEST(Clos, APartlyFilledFabricKeepsFullBisectionWithFewerSpines) {
  const Clos clos = clos_of({.gpus = 1024, .radix = {512}});
  EXPECT_EQ(clos.switches_in_tier(0), 4);
  EXPECT_EQ(clos.switches_in_tier(1), 1024 / 512);
  EXPECT_EQ(clos.bisection(), 12.5e9 * 512);
}

TEST(Clos, HasABisectionOfMoreThan64BitsASecond) {
  const Clos clos =
      clos_of({.gpus = kMaxGpus, .planes = 8, .radix = {2048}, .link_rate = 100'000_Gbps});
  EXPECT_EQ(clos.bisection(), 1e14 * (1 << 19));
  EXPECT_EQ(clos.taper(), 1);
}

TEST(Clos, RefusesTiersThatWouldHaveBillionsOfPorts) {
  // The third of four tiers has 2,048 x 2,048 switches, however few the GPUs.
  EXPECT_THAT(test::refusal_of([] { clos_of({.gpus = 16, .tiers = 4, .radix = {4096}}); }),
              HasSubstr("too large to simulate"));
  EXPECT_EQ(clos_of({.gpus = 16, .tiers = 3, .radix = {4096}}).switches_in_tier(1), 2048);
  EXPECT_EQ(clos_of({.gpus = kMaxGpus, .radix = {64}}).tiers().size(), 4);
}

TEST(Clos, OversubscriptionNarrowsTheBisection) {
  const Clos clos = clos_of({.gpus = 192, .radix = {16}, .oversubscription = {3}});
  EXPECT_EQ(clos.tiers()[0].uplinks, 4);
  EXPECT_EQ(clos.bisection(), 12.5e9 * 32);
}

TEST(Clos, OnRailsTheSameGpuOfEachNodeSharesALeaf) {
  const Clos clos = clos_of({.gpus = 128, .rails = 8, .radix = {16}});
  EXPECT_EQ(clos.route(3, 8 * 7 + 3).links, 2);
  EXPECT_EQ(clos.route(3, 4).links, 4);
  EXPECT_EQ(clos.route(3, 8 * 8 + 3).links, 4);
}

TEST(Clos, TargetsCoverWhatTheyName) {
  const Clos clos = clos_of({.gpus = 128, .planes = 4, .radix = {16}});
  EXPECT_EQ(clos.resolve("gpu5").size(), 4);
  EXPECT_EQ(clos.resolve("gpu*/plane1").size(), 128);
  EXPECT_EQ(clos.resolve("Plane*/Spine2-4").size(), 4 * 3 * 16);
  EXPECT_EQ(clos.resolve("plane3").size(), 24 * 16);
  const auto refusal = [&](const char* target) {
    return test::refusal_of([&] { (void)clos.resolve(target); });
  };
  EXPECT_THAT(refusal("plane9/spine0"), HasSubstr("only plane0 to plane3"));
  EXPECT_THAT(refusal("plane0/spin1"), HasSubstr("did you mean \"spine\""));
  EXPECT_THAT(refusal("plane0/spine1/up0"), HasSubstr("none there"));
  EXPECT_THAT(refusal("plane0/leaf"), HasSubstr("needs a number"));
  EXPECT_THAT(refusal("spine4"), HasSubstr("plane0/spine4"));
}

}  // namespace
}  // namespace sennit::fabric
