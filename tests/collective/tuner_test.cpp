#include "collective/tuner.h"

#include <map>

#include <gmock/gmock.h>

#include "collective/algorithms.h"
#include "support/errors.h"

namespace sennit::collective {
namespace {

/// Offers plans by name, of which the ring is the usual one.
class ListedCosts final : public Costs {
 public:
  explicit ListedCosts(std::map<std::string_view, std::int64_t> costs) : costs_(std::move(costs)) {}

  [[nodiscard]] Standing standing(const Choice& choice) const override {
    if (!costs_.contains(choice.name())) return Standing::kByNameOnly;
    return choice.name() == "ring" ? Standing::kUsual : Standing::kRival;
  }
  std::int64_t cost(const Choice& choice) override { return costs_.at(choice.name()); }
  [[nodiscard]] double margin(const Choice& /*rival*/) const override { return 0.5; }

 private:
  std::map<std::string_view, std::int64_t> costs_;
};

std::string_view chosen(const Registry& registry, std::string_view name, ListedCosts costs) {
  return Tuner(registry).choose(Operation::kAllReduce, name, costs).name();
}

TEST(Tuner, KeepsTheUsualChoiceUnlessARivalBeatsItByTheMargin) {
  const Registry registry = built_in_algorithms();
  EXPECT_EQ(chosen(registry, "auto", ListedCosts({{"ring", 100}, {"tree", 50}})), "ring");
  EXPECT_EQ(chosen(registry, "auto", ListedCosts({{"ring", 100}, {"tree", 49}})), "tree");
  EXPECT_EQ(chosen(registry, "auto", ListedCosts({{"direct", 9}, {"tree", 8}})), "tree");
  EXPECT_EQ(chosen(registry, "pairwise", ListedCosts({{"ring", 1}})), "pairwise");
  EXPECT_EQ(chosen(registry, "hierarchical", ListedCosts({{"ring", 1}})), "ring");
}

TEST(Tuner, TakesItsNamesAndCandidatesFromTheRegistry) {
  Registry registry = built_in_algorithms();
  const ListedCosts costs({{"ring", 100}, {"mine", 1}});
  EXPECT_EQ(chosen(registry, "auto", costs), "ring");
  EXPECT_THAT(test::refusal_of([&] { chosen(registry, "mine", costs); }),
              testing::HasSubstr("is no algorithm for all-reduce"));

  Algorithm mine = *test::algorithm("dda-flat");
  mine.name = "mine";
  registry.add(mine);
  EXPECT_EQ(chosen(registry, "auto", costs), "mine");
  EXPECT_THAT(Tuner(registry).names(Operation::kAllReduce), testing::Contains("mine"));
  EXPECT_THAT(Tuner(registry).names(Operation::kGather), testing::Not(testing::Contains("mine")));

  mine.name = "auto";
  EXPECT_THAT(test::refusal_of([&] { return Tuner(registry); }), testing::HasSubstr("rename"));
}

}  // namespace
}  // namespace sennit::collective
