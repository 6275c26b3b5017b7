#include "collective/plan.h"

#include <set>

#include <gmock/gmock.h>

#include "collective/algorithms.h"
#include "collective/checker.h"
#include "collective/rank_plan.h"
#include "support/errors.h"

namespace sennit::collective {
namespace {

using test::algorithm;
using test::for_each_algorithm;
using ::testing::HasSubstr;

Step step_of(const Plan& plan, int rank, int step) {
  Step result;
  plan.fill_step(rank, step, result);
  return result;
}

bool is_idle(const Plan& plan, int rank, int step) {
  const Step result = step_of(plan, rank, step);
  return result.sends.empty() && result.receives.empty();
}

std::int64_t elements_sent(const Plan& plan, int rank) {
  std::int64_t total = 0;
  Step step;
  for (int index = plan.steps(rank).begin; index < plan.steps(rank).end; ++index) {
    plan.fill_step(rank, index, step);
    for (const Transfer& send : step.sends) total += send.count;
  }
  return total;
}

TEST(Plan, EveryPairIsProvedForAwkwardSizesAndRoots) {
  for_each_algorithm([](Operation operation, const Algorithm* each) {
    for (const int ranks : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 22, 33}) {
      for (const int elements : {0, 1, ranks - 1, ranks, 2 * ranks + 3}) {
        for (const auto& [root, segments] : {std::pair{0, 1}, {ranks / 2, 3}, {ranks - 1, 50}}) {
          const Plan plan({operation, each, ranks, elements, root, segments});
          ASSERT_EQ(find_flaw(plan), std::nullopt)
              << ranks << " ranks, " << elements << " elements, root " << root;
        }
      }
    }
  });
}

TEST(Plan, RangesLeaveOutExactlyTheIdleEnds) {
  for_each_algorithm([](Operation operation, const Algorithm* each) {
    for (const int ranks : {2, 3, 7, 8, 13}) {
      const Plan plan({operation, each, ranks, 1000, ranks / 2, 3});
      for (int rank = 0; rank < ranks; ++rank) {
        const auto [begin, end] = plan.steps(rank);
        EXPECT_FALSE(is_idle(plan, rank, begin) || is_idle(plan, rank, end - 1)) << rank;
        for (int step = 0; step < plan.step_count(); ++step) {
          EXPECT_TRUE((step >= begin && step < end) || is_idle(plan, rank, step)) << rank;
        }
      }
    }
  });
}

TEST(Plan, AllReducesSendTheLeastThatAnyCan) {
  for (const int ranks : {6, 64, 131'072}) {
    for (const char* name : {"ring", "halving-doubling", "direct", "pairwise"}) {
      const std::int64_t slice = std::int64_t{1} << 24;
      const Plan plan({Operation::kAllReduce, algorithm(name), ranks, ranks * slice});
      EXPECT_EQ(elements_sent(plan, 5), slice * 2 * (ranks - 1)) << name;
    }
  }
  EXPECT_EQ(Plan({Operation::kAllReduce, algorithm("ring"), 9, 90}).step_count(), 16);
  EXPECT_EQ(Plan({Operation::kAllReduce, algorithm("halving-doubling"), 9, 90}).step_count(), 8);
}

TEST(Plan, NoRankOfTheTwoTreesForwardsMoreThanTheArray) {
  for (const int ranks : {16, 17, 100}) {
    const Plan plan({Operation::kBroadcast, algorithm("tree"), ranks, 1000, 3, 4});
    for (int rank = 0; rank < ranks; ++rank) EXPECT_LE(elements_sent(plan, rank), 1000);
  }
}

TEST(Plan, ALongChainCostsEachRankAFewSteps) {
  const Plan plan({Operation::kBroadcast, algorithm("ring"), 131'072, 1 << 20, 0, 4});
  EXPECT_EQ(plan.steps(100'000).begin, 99'999);
  EXPECT_EQ(plan.steps(100'000).end, 100'004);
}

TEST(Plan, DirectFormsNeverAimAtOneRankTogether) {
  const Plan plan({Operation::kAllToAll, algorithm("direct"), 7, 70});
  for (int turn = 0; turn < 6; ++turn) {
    std::set<int> targets;
    for (int rank = 0; rank < 7; ++rank) targets.insert(step_of(plan, rank, 0).sends[turn].peer);
    EXPECT_EQ(targets.size(), 7);
  }
}

TEST(Plan, RefusesWhatItCannotDo) {
  const auto refusal = [](const Spec& spec) {
    return test::refusal_of([&] { return Plan(spec); });
  };
  EXPECT_THAT(refusal({Operation::kAllToAll, algorithm("tree"), 4, 8}),
              HasSubstr(R"(all-to-all has no "tree")"));
  EXPECT_THAT(refusal({Operation::kBroadcast, algorithm("ring"), 4, 8, 4}), HasSubstr("root"));
  EXPECT_THAT(refusal({Operation::kAllReduce, algorithm("ring"), 0, 8}), HasSubstr("rank count"));
}

TEST(Plan, BusFactorsAreThoseOfNcclTests) {
  EXPECT_EQ(bus_factor(Operation::kAllReduce, 8), 1.75);
  EXPECT_EQ(bus_factor(Operation::kAllGather, 8), 0.875);
  EXPECT_EQ(bus_factor(Operation::kBroadcast, 8), 1);
}

TEST(Waves, ARingIsOneFlowARankEachWay) {
  const Plan plan({Operation::kAllReduce, algorithm("ring"), 1 << 20, std::int64_t{1} << 30});
  ASSERT_EQ(plan.waves().size(), 2);
  Step step;
  plan.fill_wave(7, plan.waves()[0], step);
  ASSERT_EQ(step.sends.size(), 1);
  EXPECT_EQ(step.sends[0].count, (1 << 30) - (1 << 10));
  EXPECT_EQ(plan.waves()[0].depth, (1 << 20) - 1);
}

TEST(RankPlan, TheUsualAllReducesNeedNoScratchAndNoCopy) {
  for (const char* name : {"dda-flat", "dda-tree", "ring"}) {
    for (const bool in_place : {false, true}) {
      const RankPlan own =
          RankPlan::of(Plan({Operation::kAllReduce, algorithm(name), 5, 103}), 2, in_place);
      EXPECT_EQ(own.scratch, 0) << name;
      EXPECT_TRUE(own.closing.empty()) << name;
      // Only the flat form sums into what it is sending.
      const bool is_hazardous = in_place && std::string_view(name) == "dda-flat";
      for (const RankPlan::Step& step : own.steps) {
        EXPECT_TRUE(step.copies.empty()) << name;
        EXPECT_EQ(step.overwrites_sends, is_hazardous) << name;
        EXPECT_EQ(step.holds_receives, is_hazardous) << name;
      }
    }
  }
}

}  // namespace
}  // namespace sennit::collective
