#include "workload/lowering_cache.h"

#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "core/error.h"
#include "workload/pat.h"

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
                       .scale_up_step = 5us,
                       .ll = {0.2, 0.2, 0.2, 0.5, 0.5}},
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
  // A round of chunks, of 128 KiB for each of 2 channels and 7 peers, takes 18.35 us.
  EXPECT_NEAR(all_reduce("dda-tree"), 10 + 3 * 1 + 1400 + 18.35, 0.4);
  EXPECT_NEAR(all_reduce("dda-flat"), 10 + 2 * 1 + 7 * 800 + 18.35, 0.4);
  cluster.node->switch_efficiency = 1;
  EXPECT_NEAR(all_reduce("in-switch"), 10 + 37 + 900 + 18.35, 0.4);
  // Two GPUs of a mesh have one of their seven links between them.
  cluster.node->mesh = true;
  EXPECT_NEAR(all_reduce("ring", 2), 10 + 2 * 5 + 7 * 800, 0.01);
}

TEST(LoweringCache, TakesTheFastestProtocolForTheSize) {
  Cluster cluster = round_cluster();
  cluster.node->ll128 = {.scale_up_step = 0.6, .scale_up_rate = 0.875};
  const auto all_gather = [&](Bytes size) {
    return estimate_us(cluster, {Kind::kAllGather, size}, 8);
  };
  // Seven steps, each with an eighth of the array: at 50, 87.5 and 100 GB/s.
  EXPECT_NEAR(all_gather(800_kB), 10 + 7 * (1 + 2), 0.01);
  EXPECT_NEAR(all_gather(7_MB), 10 + 7 * (3 + 10), 0.01);
  EXPECT_NEAR(all_gather(80_MB), 10 + 7 * (5 + 100), 0.01);
}

TEST(LoweringCache, ASmallGroupIsHeldBackByItsChannels) {
  Cluster cluster = round_cluster();
  cluster.node->channel_share = 0.625;
  // The channels copy all 100 MB at 125 GB/s, while the link carries a half or seven eighths.
  EXPECT_NEAR(estimate_us(cluster, {Kind::kAllGather, 100_MB}, 2), 10 + 5 + 800, 0.01);
  EXPECT_NEAR(estimate_us(cluster, {Kind::kAllGather, 100_MB}, 8), 10 + 35 + 875, 0.01);
}

TEST(LoweringCache, ARingAcrossNodesTakesTheLongerOfItsStepsAndItsBytes) {
  Cluster cluster = round_cluster();
  cluster.node->proxy_step = 20us;
  cluster.node->fabric_step = 30us;
  const auto all_gather = [&](Bytes size) {
    return estimate_us(cluster, {Kind::kAllGather, size, "ring"}, 32);
  };
  // In LL, 3 of the 31 steps cross a fabric of 4 us.
  EXPECT_NEAR(all_gather(32), 10 + 28 * 4 + 3 * (6 + 4), 0.01);
  // Each of 8 NICs sends 31 slices of 125 MB, which hide nearly all of 650 us of handshakes.
  EXPECT_NEAR(all_gather(32'000_MB), 10 + 31 * 12'500 + 3 * 4, 1);
}

TEST(LoweringCache, AnAllToAllPaysForEachPeer) {
  Cluster cluster = round_cluster();
  cluster.node->proxy_step = 3us;
  for (const std::string_view algorithm : {"direct", "pxn"}) {
    const Request request{Kind::kAllToAll, 640, algorithm};
    EXPECT_NEAR(estimate_us(cluster, request, 64) - estimate_us(cluster, request, 32), 32 * 3, 0.1);
  }
}

TEST(LoweringCache, PatSendsWhatSpreadingTheSlicesTakes) {
  for (int ranks = 2; ranks <= 40; ++ranks) {
    const collective::Plan plan({Kind::kAllGather, &pat_algorithm(), ranks, 100 * ranks});
    // Rank 0 holds the slices that lie so far behind it, and every rank does as it does.
    std::set<int> held = {0};
    collective::Step step;
    for (int index = 0; index < plan.step_count(); ++index) {
      plan.fill_step(0, index, step);
      const int distance = step.sends.at(0).peer;
      const std::set<int> before = held;
      for (const int behind : before) {
        if (behind + distance < ranks) held.insert(behind + distance);
      }
      EXPECT_EQ(step.sends[0].count, 100 * (std::ssize(held) - std::ssize(before))) << ranks;
    }
    EXPECT_EQ(std::ssize(held), ranks);
    EXPECT_LT(1 << (plan.step_count() - 1), ranks);
  }
}

TEST(LoweringCache, ALibraryHasOnlyNcclsAlgorithmsForEachOperation) {
  Cluster cluster = round_cluster();
  cluster.node->switch_efficiency = 1;
  cluster.node->pxn = true;
  const auto choices = [&](Kind operation, int stride) {
    std::set<std::string> names;
    LoweringCache cache(cluster);
    for (Bytes size = 1_KiB; size <= 16_GiB; size *= 2) {
      names.emplace(cache.lower({operation, size}, {0, stride, 256}).algorithm);
    }
    return names;
  };
  using testing::ElementsAre;
  EXPECT_THAT(choices(Kind::kAllReduce, 1), testing::IsSubsetOf({"nvls-tree", "ring", "tree"}));
  EXPECT_THAT(choices(Kind::kAllReduce, 8), ElementsAre("ring", "tree"));
  for (const Kind operation : {Kind::kAllGather, Kind::kReduceScatter}) {
    EXPECT_THAT(choices(operation, 1), ElementsAre("ring"));
    EXPECT_THAT(choices(operation, 8), ElementsAre("pat", "ring"));
  }
  for (const int stride : {1, 8}) {
    EXPECT_THAT(choices(Kind::kBroadcast, stride), ElementsAre("ring"));
    EXPECT_THAT(choices(Kind::kReduce, stride), ElementsAre("ring"));
  }
  EXPECT_THAT(choices(Kind::kAllToAll, 1), ElementsAre("pxn"));
  EXPECT_THAT(choices(Kind::kAllToAll, 8), ElementsAre("direct"));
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
  refuses({Kind::kAllReduce, 1_MB, "nvls-tree"}, 16, "switch_efficiency");
  refuses({Kind::kAllToAll, 1_MB, "pxn"}, 12, "as many of the group's GPUs in each node");
  refuses({Kind::kAllReduce, 1_MB, "pat"}, 16, "is no algorithm for all-reduce");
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
