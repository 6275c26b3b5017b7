#include "collective/algorithms.h"
#include "collective/names.h"
#include "sim/fixed_workload.h"
#include "sim/random_scenario.h"

namespace sennit::sim::test {
namespace {

using Lists = std::vector<std::vector<FixedWorkload::Action>>;

struct OnBothEngines {
  Result packets;
  Result flows;
};

OnBothEngines run_on_both(Simulation simulation) {
  OnBothEngines results;
  simulation.engine = Engine::kPacket;
  results.packets = run(simulation);
  simulation.engine = Engine::kFlow;
  results.flows = run(simulation);
  return results;
}

OnBothEngines run_on_both(const std::vector<std::string>& settings, Lists lists) {
  Simulation simulation = scenario_with(settings).simulation;
  simulation.jobs[0].workload = std::make_shared<FixedWorkload>(std::move(lists));
  return run_on_both(std::move(simulation));
}

void expect_one_unbeaten_ideal(const OnBothEngines& results) {
  for (std::size_t job = 0; job < results.packets.jobs.size(); ++job) {
    const JobResult& packets = results.packets.jobs[job];
    const JobResult& flows = results.flows.jobs[job];
    EXPECT_EQ(packets.ideal_time, flows.ideal_time);
    EXPECT_GE(micros(packets.time), micros(packets.ideal_time));
    EXPECT_GE(micros(flows.time), micros(flows.ideal_time));
  }
}

workload::Collective collective_of(collective::Operation operation, std::string_view algorithm,
                                   int ranks, Bytes size) {
  return {{operation, sennit::test::algorithm(algorithm), ranks, size}, {.size = ranks}};
}

/// Any plan, over ranks 0 to `ranks` - 1, from one byte to 256 kB.
workload::Collective random_collective(Random& random, int ranks) {
  const auto pick = [&](const auto& choices) {
    return choices[random.below(static_cast<std::uint32_t>(choices.size()))];
  };
  workload::Collective any{.spec = {.ranks = ranks}, .group = {.size = ranks}};
  do {
    any.spec.operation = pick(collective::kOperations);
    any.spec.algorithm = pick(collective::built_in_algorithms().all<collective::Algorithm>());
  } while (!supports(any.spec.operation, *any.spec.algorithm));
  any.spec.elements = 1 + random.below(1U << (2 + random.below(17)));
  any.spec.root = static_cast<int>(random.below(ranks));
  any.spec.segments = 1 + static_cast<int>(random.below(6));
  return any;
}

class IdealOfSeed : public testing::TestWithParam<int> {};

TEST_P(IdealOfSeed, IsTheSameOnBothEnginesAndNeitherBeatsIt) {
  const std::vector<std::string> settings = ScenarioMaker(GetParam()).make_fluid();
  SCOPED_TRACE(fmt::format("--set '{}'", fmt::join(settings, "' --set '")));
  Simulation simulation = scenario_with(settings).simulation;
  simulation.faults.clear();
  expect_one_unbeaten_ideal(run_on_both(std::move(simulation)));
}

TEST_P(IdealOfSeed, HoldsWhenMembersJoinCollectivesLate) {
  Random random(GetParam());
  const std::array<std::vector<std::string>, 4> fabrics{
      {{"fabric.planes=1"},
       {"fabric.planes=1", "transport.kind=roce", "fabric.link_rate=333Gbps"},
       {"node.gpus=2"},
       {"fabric.gpus=8", "fabric.planes=2", "job.0.flows.0.to=1",
        R"(sites={distance="2km",ports=4})"}}};
  for (int trial = 0; trial < 10; ++trial) {
    SCOPED_TRACE(trial);
    const int ranks = 2 + static_cast<int>(random.below(7));
    Lists lists(ranks);
    const auto delay_some = [&] {
      for (std::vector<FixedWorkload::Action>& list : lists) {
        if (random.chance(0.3)) list.emplace_back(workload::Compute{random.below(60'000) * 1ns});
      }
    };
    for (workload::Tag tag = random.below(3); tag < 3; ++tag) {
      delay_some();
      workload::Collective next = random_collective(random, ranks);
      next.tag = tag;
      const FixedWorkload::Action local =
          workload::LocalCollective{next.group, tag, random.below(3) * 700ns};
      const FixedWorkload::Action action = random.chance(0.15) ? local : next;
      for (std::vector<FixedWorkload::Action>& list : lists) list.push_back(action);
    }
    delay_some();
    expect_one_unbeaten_ideal(run_on_both(fabrics.at(random.below(4)), std::move(lists)));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, IdealOfSeed, testing::Range(0, 30));

TEST(IdealTime, OfARingInOneLeafIsItsChainOfMessages) {
  // Each of 6 steps is one 1,000 B packet over two 1 us links, and then comes the last ack.
  const OnBothEngines results =
      run_on_both({"fabric.planes=1"},
                  Lists(4, {collective_of(collective::Operation::kAllReduce, "ring", 4, 4000)}));
  const double hop = 2 * (1 + (1000 + 162) * 8 / 1e5);
  EXPECT_THAT(micros(results.packets.jobs[0].ideal_time) - 6 * hop, between(2, 2.1));
  EXPECT_THAT(micros(results.packets.time) / micros(results.packets.jobs[0].ideal_time),
              between(1, 1.01));
}

TEST(IdealTime, OfALargeRingIsWhatEachNicSends) {
  const Result result =
      simulate({"engine=flow", R"(job=[{kind="collective",algorithm="ring",size="1000GB"}])"});
  EXPECT_NEAR(micros(result.jobs[0].ideal_time) / wire_micros(1'000'000_MB / 32 * 2 * 31, 8), 1,
              1e-4);
  EXPECT_THAT(micros(result.time) / micros(result.jobs[0].ideal_time), between(1, 1.001));
}

TEST(IdealTime, LetsABroadcastsRootRunAheadOfALateMember) {
  const workload::Collective broadcast =
      collective_of(collective::Operation::kBroadcast, "direct", 2, 100);
  const workload::Compute work{1ms};
  // The root uses the tag three times before the other member has used it once.
  const OnBothEngines results = run_on_both(
      {}, {{broadcast, broadcast, broadcast, work}, {work, broadcast, broadcast, broadcast}});
  expect_one_unbeaten_ideal(results);
  EXPECT_EQ(results.packets.jobs[0].ideal_time, results.packets.time);
  EXPECT_GT(results.flows.time, 2ms);
}

TEST(IdealTime, MakesMembersWaitForTheDataThatTheyNeed) {
  using enum collective::Operation;
  const workload::Compute work{1ms};
  for (const auto& [operation, late] : {std::pair(kBroadcast, 0), {kReduce, 1}, {kAllGather, 1}}) {
    const FixedWorkload::Action shared = collective_of(operation, "direct", 2, 100);
    Lists lists(2, {shared, work});
    lists[late] = {work, shared};
    const OnBothEngines results = run_on_both({}, lists);
    expect_one_unbeaten_ideal(results);
    EXPECT_GE(results.flows.jobs[0].ideal_time, 2ms) << name(operation);
  }
}

TEST(IdealTime, TakesTheQuickestOfUnequalPaths) {
  // Hosts 0 and 1 are on switches 2 and 3, which are joined through 4 and, far quicker, through 5.
  const ScratchFolder folder;
  const std::filesystem::path file = folder.write("topology.txt", R"(6 4 6
2 3 4 5
0 2 100Gbps 1us 0
1 3 100Gbps 1us 0
2 4 100Gbps 20us 0
3 4 100Gbps 20us 0
2 5 100Gbps 1us 0
3 5 100Gbps 1us 0
)");
  double quickest = 1e9;
  for (int seed = 1; seed <= 16; ++seed) {
    const OnBothEngines results =
        run_on_both(scenario_with({fmt::format(R"(fabric={{file="{}"}})", file.string()),
                                   fmt::format("seed={}", seed), "transport.kind=roce",
                                   R"(job=[{kind="collective",op="broadcast",size="100B"}])"})
                        .simulation);
    expect_one_unbeaten_ideal(results);
    // The message and its acknowledgement cross four links each.
    EXPECT_THAT(micros(results.packets.jobs[0].ideal_time), between(8, 8.2));
    quickest = std::min(quickest, micros(results.packets.time));
  }
  EXPECT_LT(quickest, 8.2);
}

TEST(IdealTime, TellsAJobThatRunsOutOfTimeHowMuchWasLeft) {
  const Result result =
      simulate({"time_limit=1us", R"(job=[{kind="collective",algorithm="ring",size="1GB"}])"});
  EXPECT_EQ(result.status, Status::kTimeLimit);
  EXPECT_EQ(result.jobs[0].flows, 32 * 2 * 31);
  EXPECT_GT(micros(result.jobs[0].ideal_time), wire_micros(1000_MB, 8));
}

}  // namespace
}  // namespace sennit::sim::test
