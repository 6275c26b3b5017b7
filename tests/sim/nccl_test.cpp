// Collectives as NCCL runs them, and beside timings that others measured.

#include <cmath>
#include <map>

#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

constexpr std::string_view kNcclCluster = R"(
engine = "flow"
fabric = { gpus = 32, radix = 64, link_rate = "400Gbps" }
node = { gpu = "h100", tuner = "nccl" }
job = [{ kind = "collective", size = "1MB" }]
)";

Result as_nccl(std::string_view op, Bytes size, std::vector<std::string> settings) {
  settings.push_back(fmt::format("job.0.op={}", op));
  settings.push_back(fmt::format("job.0.size={}B", size));
  return run(scenario_with(settings, kNcclCluster).simulation, {.keep_flows = true});
}

struct MeasuredCollective {
  std::string_view gpu;
  int nodes;
  int per_node;
  std::string_view op;
  Bytes size;
  double micros;
};

double mean_error_of(std::initializer_list<MeasuredCollective> rows) {
  double sum = 0;
  for (const auto& [gpu, nodes, per_node, op, size, measured] : rows) {
    const Result result =
        as_nccl(op, size,
                {fmt::format("node.gpu={}", gpu), fmt::format("node.gpus={}", per_node),
                 fmt::format("fabric.gpus={}", nodes * per_node)});
    sum += std::abs(micros(result.time) / measured - 1);
  }
  return sum / static_cast<double>(rows.size());
}

TEST(MeasuredCollectives, InOneNode) {
  // The first two series are from ai-dynamo/aiconfigurator, for NCCL 2.29.2, and the third is from
  // boeschf/nccl-benchmark-on-alps-2025 at 897cff4. None of them was fitted.
  EXPECT_LT(mean_error_of({{"h100", 1, 8, "reduce-scatter", 4_KiB, 10.58},
                           {"h100", 1, 8, "reduce-scatter", 4_MiB, 29.88},
                           {"h100", 1, 8, "reduce-scatter", 16_MiB, 69.67},
                           {"h100", 1, 8, "reduce-scatter", 256_MiB, 721.72},
                           {"gb200", 1, 4, "reduce-scatter", 4_KiB, 11.94},
                           {"gb200", 1, 4, "reduce-scatter", 4_MiB, 25.03},
                           {"gb200", 1, 4, "reduce-scatter", 256_MiB, 383.66},
                           {"gh200", 1, 4, "all-reduce", 4_KiB, 9.49},
                           {"gh200", 1, 4, "all-reduce", 4_MiB, 43.47},
                           {"gh200", 1, 4, "all-reduce", 256_MiB, 1230.6}}),
            0.09);
  // These are from aiconfigurator too, and were fitted.
  EXPECT_LT(mean_error_of({{"h100", 1, 8, "all-reduce", 32_MiB, 199.8},
                           {"h100", 1, 8, "all-reduce", 512_MiB, 2111.06},
                           {"h100", 1, 8, "all-to-all", 2_MiB, 18.58},
                           {"h100", 1, 8, "all-to-all", 64_MiB, 221.29},
                           {"gb200", 1, 4, "all-to-all", 64_MiB, 124.92}}),
            0.08);
}

TEST(MeasuredCollectives, BetweenNodes) {
  // From xxrjun/nccl-tests-cluster at 455de4f. The reduce-scatters were not fitted.
  EXPECT_LT(mean_error_of({{"h100", 10, 8, "reduce-scatter", 32_MiB, 689.11},
                           {"h100", 10, 8, "reduce-scatter", 512_MiB, 2472.99},
                           {"h100", 10, 8, "reduce-scatter", 4_GiB, 13502},
                           {"h100", 10, 1, "reduce-scatter", 32_MiB, 710.67},
                           {"h100", 10, 8, "all-reduce", 32_MiB, 798.52},
                           {"h100", 10, 8, "all-reduce", 1_GiB, 6149.19},
                           {"h100", 10, 8, "all-to-all", 32_MiB, 970.33},
                           {"h100", 10, 8, "all-to-all", 1_GiB, 21159.9}}),
            0.1);
}

TEST(Nccl, TimeGrowsWithSizeAndNeverFasterThanIt) {
  constexpr double kGrowth = 1.25;
  for (const std::string_view op : {"all-reduce", "all-gather", "all-to-all"}) {
    for (const std::vector<std::string>& shape : std::vector<std::vector<std::string>>{
             {"fabric.gpus=8"}, {"fabric.gpus=32"}, {"fabric.gpus=8", "node.gpus=1"}}) {
      double before = 0;
      for (Bytes size = 16_KiB; size < 512_MiB; size += size / 4) {
        const Result result = as_nccl(op, size, shape);
        const double time = micros(result.time);
        // A tree's segments are whole, and one more saves up to two crossings of the fabric.
        const double saved = result.jobs[0].algorithm.ends_with("tree") ? 8 : 0;
        EXPECT_GE(time + saved, before) << op << " of " << size << " with " << shape.back();
        EXPECT_TRUE(before == 0 || time <= kGrowth * before) << op << " of " << size;
        before = time;
      }
    }
  }
}

TEST(Nccl, BothEnginesAgreeOnItsOwnAlgorithms) {
  for (const auto& [op, algorithm] : {std::pair{"all-reduce", "nvls-tree"},
                                      {"all-gather", "pat"},
                                      {"reduce-scatter", "pat"},
                                      {"all-to-all", "pxn"}}) {
    const auto on = [&](std::string_view engine) {
      return as_nccl(op, 3_MiB,
                     {"fabric.gpus=12", "node.gpus=4", fmt::format("job.0.algorithm={}", algorithm),
                      fmt::format("engine={}", engine)});
    };
    const Result flows = on("flow");
    const Result packets = on("packet");
    EXPECT_EQ(flows.jobs[0].algorithm, algorithm);
    EXPECT_THAT(micros(flows.time) / micros(packets.time), between(0.92, 1.08)) << algorithm;
    EXPECT_GE(std::min(flows.time, packets.time), flows.jobs[0].ideal_time) << algorithm;
  }
}

TEST(Nccl, PxnKeepsToTheRailsAndDeliversWhatDirectDoes) {
  const auto received_by = [](const std::string& algorithm) {
    std::map<fabric::NodeId, double> received;
    for (const FlowRecord& flow : as_nccl("all-to-all", 1200_kB,
                                          {"fabric.gpus=12", "node.gpus=4", "engine=packet",
                                           "job.0.skew=3", "job.0.algorithm=" + algorithm})
                                      .flows) {
      if (flow.from / 4 == flow.to / 4) continue;
      EXPECT_TRUE(algorithm == "direct" || flow.from % 4 == flow.to % 4);
      received[flow.to] += static_cast<double>(flow.size);
    }
    return received;
  };
  const auto direct = received_by("direct");
  auto relayed = received_by("pxn");
  ASSERT_EQ(direct.size(), 12);
  for (const auto& [gpu, bytes] : direct) EXPECT_NEAR(relayed[gpu], bytes, 10) << gpu;
}

}  // namespace
}  // namespace sennit::sim::test
