// The flow engine's waves beside the packet engine's messages, where little else is in their way.

#include "collective/algorithms.h"
#include "collective/names.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

struct Trial {
  std::string_view algorithm;
  std::string_view operation;
  int ranks;
  Bytes size;
  int km = 0;  // Between two sites with half the ranks each. There is one site if it is 0.
  int radix = 256;
  int planes = 1;
};

Result run_trial(const Trial& trial, std::string_view engine) {
  std::vector<std::string> settings{
      fmt::format("engine={}", engine),
      fmt::format(R"(fabric={{gpus={},planes={},radix={},link_rate="100Gbps"}})",
                  trial.ranks + trial.ranks % 2, trial.planes, trial.radix),
      fmt::format(R"(job=[{{kind="collective",algorithm="{}",op="{}",size={},placement="0-{}"}}])",
                  trial.algorithm, trial.operation, fmt::format(R"("{}B")", trial.size),
                  trial.ranks - 1)};
  if (trial.km > 0) {
    settings.push_back(
        fmt::format(R"(sites={{distance="{}km",ports=8,port_rate="100Gbps"}})", trial.km));
  }
  return simulate(settings);
}

/// Returns the packet engine's microseconds.
double expect_agreement(const Trial& trial, double tolerance) {
  SCOPED_TRACE(fmt::format("{} {} of {} B on {} ranks, {} km", trial.algorithm, trial.operation,
                           trial.size, trial.ranks, trial.km));
  const JobResult packets = run_trial(trial, "packet").jobs[0];
  const JobResult flows = run_trial(trial, "flow").jobs[0];
  EXPECT_NEAR(micros(flows.time) / micros(packets.time), 1, tolerance);
  EXPECT_LE(packets.ideal_time, std::min(packets.time, flows.time));
  EXPECT_EQ(flows.completed_flows, flows.flows);
  return micros(packets.time);
}

template <class Visit>
void for_each_plan(Visit visit) {
  sennit::test::for_each_algorithm(
      [&](collective::Operation operation, const collective::Algorithm* algorithm) {
        visit(algorithm->name, name(operation));
      });
}

TEST(Waves, TakeAsLongAsPacketsForEveryPlan) {
  for_each_plan([](std::string_view algorithm, std::string_view operation) {
    expect_agreement({algorithm, operation, 7, 3}, 0.02);  // Fewer elements than ranks.
    expect_agreement({algorithm, operation, 7, 20_kB}, 0.1);
    expect_agreement({algorithm, operation, 11, 5_kB, 0, 8}, 0.1);
    // Whole arrays sent straight to a root are an incast, which overflows its queue.
    const bool is_incast =
        operation == "reduce" && (algorithm == "direct" || algorithm == "pairwise");
    if (!is_incast) expect_agreement({algorithm, operation, 7, 200_kB}, 0.1);
  });
}

TEST(Waves, TakeAsLongAsPacketsBetweenSites) {
  for_each_plan([](std::string_view algorithm, std::string_view operation) {
    expect_agreement({algorithm, operation, 7, 3, 2000}, 0.01);
    expect_agreement({algorithm, operation, 9, 10_kB, 1}, 0.05);
  });
}

TEST(Waves, WaitAsPacketsDoWhenALongLinkHoldsMoreMessagesThanMayBeOpen) {
  // Light takes 5 ms each way. One hop carries 99 messages, 32 in each round trip.
  EXPECT_NEAR(expect_agreement({"ring", "all-to-all", 100, 100, 1000}, 0.01), 40'000, 400);
  expect_agreement({"ring", "all-reduce", 45, 45_kB, 1000}, 0.01);
}

TEST(Waves, SlowEachOtherWhereStepsShareANic) {
  expect_agreement({"tree", "scatter", 13, 1_MB}, 0.02);
  expect_agreement({"halving-doubling", "broadcast", 7, 1_MB}, 0.1);
}

TEST(Waves, WaitForTheFullestPlaneOfAReceiver) {
  for (const Bytes size : {40_kB, 300_kB}) {
    expect_agreement({"direct", "all-to-all", 13, size, 0, 256, 8}, 0.1);
  }
}

TEST(Pipelines, ATreeOfTwoSendsItsArrayBothWaysAtOnce) {
  EXPECT_THAT(expect_agreement({"tree", "all-reduce", 2, 8_MB}, 0.02) / wire_micros(8_MB, 1),
              between(1, 1.06));
}

TEST(Pipelines, ATreeOfTwoNodesDisplacesTheRingOnlyAtItsFullRate) {
  const auto chosen_at = [](double efficiency) {
    return simulate({"engine=flow", R"(fabric={gpus=16,radix=64,link_rate="200Gbps"})",
                     R"(node={gpu="a100",tuner="nccl"})",
                     fmt::format("node.two_node_tree_efficiency={}", efficiency),
                     R"(job=[{kind="collective",size="4GB"}])"})
        .jobs[0]
        .algorithm;
  };
  // The tree sends the array once, and the ring 30 / 16 times.
  EXPECT_EQ(chosen_at(1), "tree");
  EXPECT_EQ(chosen_at(0.5), "ring");
}

TEST(Pipelines, AChainCrossesALongLinkOnce) {
  // Its data take 5 ms to cross and their acknowledgement 5 ms to return, and little else waits.
  const double beyond = expect_agreement({"ring", "broadcast", 8, 16_MB, 1000}, 0.01) - 10'000;
  EXPECT_THAT(beyond / wire_micros(16_MB, 1), between(1, 1.2));
  // Here the segments of both trees share one connection.
  EXPECT_LT(expect_agreement({"tree", "broadcast", 2, 16_MB, 1000}, 0.01), 10'000 + beyond);
}

TEST(Pipelines, ATreeOfAnySizeIsOneWave) {
  const JobResult small = run_trial({"tree", "all-reduce", 101, 1_MB}, "flow").jobs[0];
  const JobResult large = run_trial({"tree", "all-reduce", 101, 1'000'000_MB}, "flow").jobs[0];
  EXPECT_EQ(large.flows, small.flows);
  // At 64 MB, queues cost packets 11% more than the ideal.
  EXPECT_THAT(micros(large.time) / wire_micros(2'000'000_MB, 1), between(1, 1.2));
  EXPECT_THAT(micros(large.time) / micros(large.ideal_time), between(1, 1.2));
}

}  // namespace
}  // namespace sennit::sim::test
