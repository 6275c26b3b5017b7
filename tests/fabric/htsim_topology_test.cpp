#include "fabric/htsim_topology.h"

#include <gmock/gmock.h>

#include "fabric/clos.h"
#include "support/errors.h"
#include "support/files.h"

namespace sennit::fabric {
namespace {

constexpr std::string_view kTwoTiers = R"(# 2:1 at the leaves
Nodes 24
Tiers 2
Podsize 24

Tier 0
Downlink_speed_Gbps 400
Radix_Down 8
radix_up	 2
Oversubscribed 2
Downlink_Latency_ns 500

Tier 1
Downlink_speed_Gbps 800
Radix_Down 6
Bundle 2
Downlink_Latency_ns 2000
Switch_Latency_ns 300
)";

Clos read_topo(const TextFile& file) {
  std::vector<std::string> warnings;
  return Clos(read_htsim_topology(file, warnings));
}

TEST(HtsimTopology, TakesEachTiersRateDelayAndBundle) {
  const Clos clos = read_topo({"x.topo", std::string(kTwoTiers)});
  EXPECT_EQ(clos.nic_rate(0), 400_Gbps);
  EXPECT_EQ(clos.switches_in_tier(0), 3);
  EXPECT_EQ(clos.switches_in_tier(1), 1);
  EXPECT_EQ(clos.longest_route().transit_time(1000),
            2 * (500ns + 2000ns) + 300ns + 2 * (20ns + 10ns));
}

TEST(HtsimTopology, NamesTheLineOfAMistake) {
  const auto refusal = [](std::string_view from, std::string_view to) {
    std::string text(kTwoTiers);
    text.replace(text.find(from), from.size(), to);
    return test::refusal_of([&] { read_topo({"x.topo", text}); });
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal("Bundle", "Bundel"),
              HasSubstr("x.topo:16: \"Bundel\" is no keyword here; did you mean \"Bundle\""));
  EXPECT_THAT(refusal("Nodes 24", "Nodes 25"), HasSubstr("x.topo:2: Nodes 25 is more than the 24"));
  EXPECT_THAT(refusal("Nodes 24", "Node 24"), HasSubstr("did you mean \"Nodes\""));
  EXPECT_THAT(refusal("ns 2000", "ns 2,000"),
              HasSubstr("\"2,000\" has a mark that could group thousands"));
  EXPECT_THAT(refusal("Podsize 24", "Podsize 12"), HasSubstr("x.topo:4:"));
  EXPECT_THAT(refusal("Oversubscribed 2", "Oversubscribed 3"), HasSubstr("x.topo:10:"));
  EXPECT_THAT(refusal("Gbps 400", "Gbps 400G"), HasSubstr("x.topo:7:"));
  EXPECT_THAT(refusal("Radix_Down 6", ""), HasSubstr("Tier 1 lacks Radix_Down"));
}

TEST(HtsimTopology, RefusesRadixesWithRoomForMoreHostsThanCanBeNumbered) {
  const std::string tier = "Downlink_speed_Gbps 100\nDownlink_Latency_ns 1000\nRadix_Down 2048\n";
  const std::string text = "Nodes 16\nTiers 3\nTier 0\nRadix_Up 1\n" + tier +
                           "Tier 1\nRadix_Up 1\n" + tier + "Tier 2\n" + tier;
  EXPECT_THAT(test::refusal_of([&] {
                read_topo({"x.topo", text});
              }),
              testing::HasSubstr("x.topo:2: Tiers 3 is too large"));
}

TEST(HtsimTopology, ReadsHtsimsOwnFiles) {
  if (!exists(test::outside_data("htsim"))) GTEST_SKIP() << "outside data is absent";
  for (const auto& [name, switches] : {std::pair{"fat_tree_1024", 128 + 128 + 64},
                                       {"fat_tree_128_4os", 32 + 32 + 4},
                                       {"leaf_spine_1024_oversub", 32 + 8},
                                       {"leaf_spine_8192_800g", 128 + 64},
                                       {"test", 4 + 4 + 4}}) {
    EXPECT_EQ(read_topo(TextFile::read(test::outside_data("htsim") / (std::string(name) + ".topo")))
                  .switches_per_plane(),
              switches)
        << name;
  }
}

}  // namespace
}  // namespace sennit::fabric
