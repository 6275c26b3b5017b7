#include "workload/lowering_cache.h"

#include <numeric>

#include <gmock/gmock.h>

#include "core/error.h"

namespace sennit::workload {
namespace {

using collective::Layout;
using Kind = collective::Operation;

/// Round numbers: 100 GB/s in a node of 8, and 10 GB/s for each NIC.
Cluster round_cluster(int gpus_in_site = 1 << 20) {
  return {.tuner = collective::Tuner(collective::built_in_algorithms()),
          .node = Node{.gpu = "test",
                       .gpus = 8,
                       .memory_rate = 8000_Gbps,
                       .scale_up_rate = 800_Gbps,
                       .launch = 10us,
                       .scale_up_step = 5us},
          .place_of =
              [=](Rank rank) {
                return Cluster::Place{rank / 8, rank / gpus_in_site};
              },
          .fabric = {4us, 80_Gbps},
          .long_haul = {500us, 160_Gbps}};
}

double estimate_us(const Cluster& cluster, const Request& request, int ranks) {
  return to_seconds(LoweringCache(cluster).lower(request, {.size = ranks}).estimate) * 1e6;
}

std::string chosen(const Cluster& cluster, const Request& request, int ranks) {
  return std::string(LoweringCache(cluster).lower(request, {.size = ranks}).algorithm);
}

TEST(LoweringCache, CostsANodesOwnCollectivesByStepsAndBytes) {
  Cluster cluster = round_cluster();
  const auto all_reduce = [&](std::string_view algorithm, int ranks = 8) {
    return estimate_us(cluster, {Kind::kAllReduce, 80_MB, algorithm}, ranks);
  };
  EXPECT_NEAR(all_reduce("ring"), 10 + 14 * 5 + 1400, 0.01);
  EXPECT_NEAR(all_reduce("dda-tree"), 10 + 3 * 0.95 + 1400, 0.01);
  EXPECT_NEAR(all_reduce("dda-flat"), 10 + 2 * 0.95 + 7 * 800, 0.01);
  cluster.node->switch_efficiency = 1;
  EXPECT_NEAR(all_reduce("in-switch"), 10 + 37 + 900, 0.01);
  // Two GPUs of a mesh have one of their seven links between them.
  cluster.node->mesh = true;
  EXPECT_NEAR(all_reduce("ring", 2), 10 + 2 * 5 + 7 * 800, 0.01);
}

TEST(LoweringCache, AHierarchyPaysForItsBestPipelineBetweenNodeAndFabric) {
  // Each of 14 steps in the node takes 5 us, and its links are busy for 1,400 us.
  double best = 1e9;
  for (int slices = 1; slices < 1000; ++slices) {
    best = std::min(best, 10 + (14 + slices) * (5 + 1400.0 / slices));
  }
  EXPECT_NEAR(estimate_us(round_cluster(), {Kind::kAllReduce, 80_MB, "hierarchical"}, 16), best, 1);
}

TEST(LoweringCache, Fp8SendsAByteAValueAndPaysForItsCodec) {
  const Request request{Kind::kAllGather, 256_MB, "ring", Precision::kFp8};
  EXPECT_NEAR(estimate_us(round_cluster(), request, 8),
              10 + 7 * 5 + 1320 * 7.0 / 8 + 2 * (256 + 132), 0.01);
}

TEST(LoweringCache, ChoosesByCostAmongWhatTheNodeOffers) {
  Cluster cluster = round_cluster();
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 1_KiB}, 8), "ring");
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 1_KiB}, 512), "tree");
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 16_GiB}, 512), "ring");
  cluster.node->dda = true;
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 1_KiB}, 8), "dda-flat");
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 1_MiB}, 8), "dda-tree");
  cluster.node->switch_efficiency = 1;
  EXPECT_EQ(chosen(cluster, {Kind::kAllReduce, 1_GiB}, 8), "in-switch");
  EXPECT_EQ(chosen(round_cluster(16), {Kind::kAllReduce, 1_GiB}, 32), "hierarchical");
}

TEST(LoweringCache, FindsHowAGroupLies) {
  LoweringCache cache(round_cluster(32));
  const auto layout = [&](const Group& group) {
    return cache.lower({Kind::kAllReduce, 1_MB}, group).hierarchy().layout();
  };
  EXPECT_EQ(layout({0, 1, 64}), (Layout{8, 4, 2}));
  EXPECT_EQ(layout({1, 4, 8}), (Layout{2, 4, 1}));
  EXPECT_EQ(layout({3, 8, 12}), (Layout{1, 4, 3}));
  const collective::Hierarchy& uneven =
      cache.lower({Kind::kAllReduce, 1_MB}, {6, 1, 29}).hierarchy();
  EXPECT_EQ(uneven.rails(), 2);
  EXPECT_EQ(uneven.nodes_in(0), 4);
  EXPECT_EQ(uneven.ranks_in(uneven.first_node(1)), 3);
  EXPECT_EQ(&cache.lower({Kind::kAllReduce, 1_MB}, {1, 4, 8}),
            &cache.lower({Kind::kAllReduce, 1_MB}, {2, 4, 8}));
}

TEST(LoweringCache, SaysWhyAnAlgorithmCannotRun) {
  const auto refuses = [](const Request& request, int ranks, const std::string& why) {
    EXPECT_THAT([&] { chosen(round_cluster(16), request, ranks); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(why)));
  };
  refuses({Kind::kAllReduce, 1_MB, "in-switch"}, 8, "switch_efficiency");
  refuses({Kind::kAllReduce, 1_MB, "in-switch"}, 16, "inside one node");
  refuses({Kind::kAllReduce, 1_MB, "ring", Precision::kFp8BetweenSites}, 32, "hierarchical");
  refuses({Kind::kAllGather, 1_MB, "dda-flat"}, 8, "is no algorithm for all-gather");
}

TEST(LoweringCache, SkewedLoadsKeepTheirMeanAndReachTheirPeak) {
  for (const double peak : {1.0, 1.5, 8.0, 64.0}) {
    const std::vector<double> loads = skewed_loads(64, peak, 3);
    EXPECT_NEAR(std::accumulate(loads.begin(), loads.end(), 0.0), 64, 1e-9);
    EXPECT_NEAR(std::ranges::max(loads), peak, 1e-6);
  }
}

}  // namespace
}  // namespace sennit::workload
