#include "collective/compose.h"

#include <gmock/gmock.h>

#include "collective/algorithms.h"
#include "collective/checker.h"

namespace sennit::collective {
namespace {

std::vector<Hierarchy> awkward_hierarchies() {
  return {Hierarchy(Layout{2, 3, 1}),
          Hierarchy(Layout{3, 2, 2}),
          Hierarchy(Layout{1, 2, 3}),
          Hierarchy(Layout{2, 1, 3}),
          Hierarchy(Layout{1, 3, 1}),
          Hierarchy(Nodes{{0, 1}, {2, 3}, {4, 5}}),
          Hierarchy(Nodes{{0, 3}, {1, 4}, {2, 5}}),
          Hierarchy(Nodes{{0, 1, 4}, {2}, {3, 5}})};
}

Composition composition_of(Operation operation, std::int64_t count, const Algorithm* on_rails) {
  const Algorithm* direct = test::algorithm("direct");
  return {operation, count, 0, direct, direct, on_rails};
}

void expect_proved(Composition composition) {
  for (const Hierarchy& hierarchy : awkward_hierarchies()) {
    if (!obstacle_to_composing(composition.operation, hierarchy, false).empty()) continue;
    for (const bool uses_every_rail : {false, true}) {
      composition.uses_every_rail = uses_every_rail;
      composition.root = hierarchy.ranks() - 1 - static_cast<int>(composition.count % 2);
      ASSERT_EQ(find_flaw(composition, hierarchy), std::nullopt)
          << composition.count << " elements on " << hierarchy.layout().nodes() << " nodes of "
          << hierarchy.layout().per_node;
    }
  }
}

TEST(Compose, EveryHierarchyIsProvedWithEveryAlgorithmOnItsRails) {
  test::for_each_algorithm([](Operation operation, const Algorithm* each) {
    for (const int count : {1, 12, 17}) {
      Composition composition = composition_of(operation, count, each);
      if (supports(Operation::kReduceScatter, *each)) composition.in_site = each;
      expect_proved(composition);
    }
  });
}

/// Nodes and sites of every awkward size, with their ranks in no order.
std::vector<Hierarchy> ragged_hierarchies() {
  return {Hierarchy(Layout{2, 2, 3}), Hierarchy(Nodes{{4, 0, 1}, {2, 6}, {7, 5, 3}}),
          Hierarchy(Nodes{{3, 0, 5}, {1, 8}, {9, 2}, {4, 7}, {10, 6, 11}}, {3, 2}),
          Hierarchy(Nodes{{5}, {1, 8}, {2}, {4, 7, 0}, {6}, {3}}, {1, 3, 2})};
}

TEST(Compose, PaddingProvesEveryOperationOnRaggedNodesAndSites) {
  test::for_each_algorithm([](Operation operation, const Algorithm* each) {
    if (is_personalized(operation) || !supports(Operation::kAllGather, *each)) return;
    for (const Hierarchy& hierarchy : ragged_hierarchies()) {
      for (const int count : {1, 7, 29}) {
        Composition composition = composition_of(operation, count, each);
        composition.in_site = each;
        if (hierarchy.sites() > 1) composition.outermost = test::algorithm("direct");
        composition.root = count % hierarchy.ranks();
        composition.pads = true;
        ASSERT_EQ(find_flaw(composition, hierarchy), std::nullopt)
            << count << " elements on " << hierarchy.ranks() << " ranks";
      }
    }
  });
}

TEST(Compose, UnequalSitesMaySwapTheirSumsOrSendThemAsFp8) {
  const Hierarchy hierarchy = ragged_hierarchies()[2];
  Composition composition = composition_of(Operation::kAllReduce, 301, test::algorithm("dda-flat"));
  composition.pads = true;
  EXPECT_EQ(find_flaw(composition, hierarchy), std::nullopt);
  composition.outermost = test::algorithm("direct");
  composition.fp8 = true;
  EXPECT_EQ(find_flaw(composition, hierarchy), std::nullopt);
}

constexpr std::array kFp8Operations = {Operation::kAllReduce, Operation::kReduceScatter,
                                       Operation::kAllGather, Operation::kAllToAll};

TEST(Compose, Fp8RoundsAtMostTwiceAcrossStripsAndPartBlocks) {
  for (const Operation operation : kFp8Operations) {
    for (const int ranks : {1, 2, 3}) {
      for (const int count : {0, 1, 128, 129, 900}) {
        EXPECT_EQ(find_flaw(Fp8Composition{operation, count, ranks, 2}, *test::algorithm("direct")),
                  std::nullopt)
            << name(operation) << " of " << count << " on " << ranks;
      }
    }
  }
}

TEST(Compose, Fp8OnTheOutermostLevelIsProved) {
  for (const Operation operation : kFp8Operations) {
    Composition composition = composition_of(operation, 131, test::algorithm("direct"));
    composition.fp8 = true;
    expect_proved(composition);
  }
}

/// Passes on what the composer says, after `alter` has had its way with it.
class Meddler final : public CompositionListener {
 public:
  Meddler(CompositionListener& next, std::function<void(Subcollective&)> alter)
      : next_(next), alter_(std::move(alter)) {}

  void need_scratch(std::int64_t count) override { next_.need_scratch(count); }
  void copy(Location from, Location to, std::int64_t count) override {
    next_.copy(from, to, count);
  }
  void run(const Subcollective& subcollective) override {
    Subcollective altered = subcollective;
    alter_(altered);
    next_.run(altered);
  }

 private:
  CompositionListener& next_;
  std::function<void(Subcollective&)> alter_;
};

TEST(Compose, TheCheckerRejectsBrokenCompositions) {
  const Hierarchy hierarchy(Layout{2, 3, 1});
  const Composition whole = composition_of(Operation::kAllReduce, 12, test::algorithm("ring"));
  const auto flaw_after = [&](const std::function<void(int, Subcollective&)>& alter) {
    const auto composer = [&](int rank, CompositionListener& listener) {
      Meddler meddler(listener, [&](Subcollective& part) {
        if (part.reach == Reach::kRail) alter(rank, part);
      });
      compose(whole, hierarchy, rank, meddler);
    };
    return find_flaw(whole, hierarchy, composer).value_or("");
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(flaw_after([](int, Subcollective& part) { --part.count; }), HasSubstr("lacks"));
  EXPECT_THAT(flaw_after([](int rank, Subcollective& part) { part.count -= rank == 2 ? 1 : 0; }),
              HasSubstr("does not call"));
  EXPECT_THAT(flaw_after([](int, Subcollective& part) { part.input.offset ^= 1; }),
              ::testing::AnyOf(HasSubstr("neither apart nor in place"), HasSubstr("outside")));
}

TEST(Compose, SaysWhatStandsInItsWay) {
  const Hierarchy uneven(Nodes{{0, 1}, {2}});
  EXPECT_EQ(obstacle_to_composing(Operation::kAllReduce, uneven, false), "");
  EXPECT_NE(obstacle_to_composing(Operation::kAllReduce, uneven, true), "");
  EXPECT_NE(obstacle_to_composing(Operation::kAllGather, uneven, false), "");
}

}  // namespace
}  // namespace sennit::collective
