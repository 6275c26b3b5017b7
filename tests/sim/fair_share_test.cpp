#include "sim/flow/fair_share.h"

#include <map>
#include <numeric>

#include <gtest/gtest.h>

#include "core/random.h"

namespace sennit::sim::flow {
namespace {

struct Wish {
  std::vector<Use> uses;
  double limit = kUnlimited;
};

/// Textbook progressive filling, from nothing.
std::map<FlowId, double> reference_rates(std::vector<double> room, std::map<FlowId, Wish> rising) {
  std::map<FlowId, double> rates;
  for (double level = 0; !rising.empty();) {
    std::vector<double> weights(room.size());
    double rise = kUnlimited;
    for (const auto& [id, wish] : rising) {
      rise = std::min(rise, wish.limit - level);
      for (const Use& use : wish.uses) weights[use.link] += use.weight;
    }
    for (std::size_t link = 0; link < room.size(); ++link) {
      if (weights[link] > 0) rise = std::min(rise, room[link] / weights[link]);
    }
    level += rise;
    for (std::size_t link = 0; link < room.size(); ++link) room[link] -= rise * weights[link];
    std::erase_if(rising, [&](const auto& entry) {
      rates[entry.first] = level;
      return entry.second.limit - level < 1e-9 ||
             std::ranges::any_of(entry.second.uses,
                                 [&](const Use& use) { return room[use.link] < 1e-9; });
    });
  }
  return rates;
}

Wish random_wish(Random& random, std::uint32_t links) {
  std::vector<LinkId> order(links);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(std::span(order));
  order.resize(1 + random.below(std::min(links, 4U)));
  Wish wish{.limit = random.chance(0.2) ? 1.0 + random.below(5) : kUnlimited};
  for (const LinkId link : order) wish.uses.push_back({link, random.chance(0.7) ? 1.0F : 0.25F});
  return wish;
}

TEST(FairShare, MatchesASolutionFromScratchAfterEveryChange) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const bool is_crowded = seed % 10 == 0;
    const std::uint32_t links = 1 + random.below(is_crowded ? 8 : 30);
    FairShare share;
    std::vector<double> capacities(links, 12);
    for (const double capacity : capacities) share.add_link(capacity);
    std::map<FlowId, Wish> wishes;
    for (int round = 0; round < (is_crowded ? 400 : 60); ++round) {
      for (std::uint32_t change = random.below(4); change < 4; ++change) {
        if (random.chance(0.1)) {
          const LinkId link = random.below(links);
          share.set_capacity(link, capacities[link] = 4.0 * random.below(5));
        } else if (wishes.empty() || random.chance(0.6)) {
          Wish wish = random_wish(random, links);
          const FlowId id = share.add(wish.uses, wish.limit);
          wishes[id] = std::move(wish);
        } else {
          const auto count = static_cast<std::uint32_t>(wishes.size());
          const auto leaving = std::next(wishes.begin(), random.below(count));
          share.remove(leaving->first);
          wishes.erase(leaving);
        }
      }
      std::vector<FlowId> solved;
      share.release();
      share.solve(solved);
      for (const auto& [id, rate] : reference_rates(capacities, wishes)) {
        ASSERT_NEAR(share.rate(id), rate, 1e-3) << "seed " << seed << ", round " << round;
      }
    }
  }
}

TEST(FairShare, SolvesOnlyForThoseThatAChangeReaches) {
  // A hundred pairs, each with a link of its own, and one roomy link that all share.
  FairShare share;
  share.add_link(1e6);
  std::vector<std::vector<Use>> uses;
  for (LinkId link = 1; link <= 100; ++link) {
    share.add_link(10);
    uses.push_back({{0, 1}, {link, 1}});
    for (int twin = 0; twin < 2; ++twin) share.add(uses.back(), kUnlimited);
  }
  std::vector<FlowId> solved;
  share.solve(solved);
  share.remove(14);
  solved.clear();
  share.solve(solved);
  EXPECT_EQ(solved, std::vector<FlowId>{15});
  EXPECT_DOUBLE_EQ(share.rate(15), 10);
  EXPECT_EQ(share.bottleneck(15), 8);
}

TEST(FairShare, LeavesASlowerFluidAloneWhenOthersShareWhatItLeaves) {
  FairShare share;
  share.add_link(2);
  share.add_link(12);
  const std::vector<Use> both{{0, 1}, {1, 1}};
  const std::vector<Use> wide{{1, 1}};
  share.add(both, kUnlimited);
  share.add(wide, kUnlimited);
  std::vector<FlowId> solved;
  share.solve(solved);
  share.add(wide, kUnlimited);
  solved.clear();
  share.solve(solved);
  EXPECT_EQ(solved, (std::vector<FlowId>{1, 2}));
  EXPECT_DOUBLE_EQ(share.rate(2), (12 - 2) / 2.0);
}

TEST(FairShare, GivesALightFluidNoMoreThanTheOthersOnItsLink) {
  FairShare share;
  share.add_link(1000);
  const std::vector<Use> heavy{{0, 1}};
  const std::vector<Use> light{{0, 1e-5F}};
  for (int fluid = 0; fluid < 100; ++fluid) share.add(heavy, kUnlimited);
  std::vector<FlowId> solved;
  share.solve(solved);
  // Too little to hand on, but it would take a light fluid to 50.
  const std::vector<Use> crumb{{0, 5e-5F}};
  const FlowId leaving = share.add(crumb, kUnlimited);
  share.solve(solved);
  share.remove(leaving);
  const FlowId newcomer = share.add(light, kUnlimited);
  share.solve(solved);
  EXPECT_NEAR(share.rate(newcomer), share.rate(0), 1e-3);
}

TEST(FairShare, WithholdsWhatACrowdFreesUntilItIsWorthHandingOn) {
  FairShare share;
  share.add_link(4500);
  const std::vector<Use> uses{{0, 1}};
  for (int fluid = 0; fluid < 4500; ++fluid) share.add(uses, kUnlimited);
  std::vector<FlowId> solved;
  share.solve(solved);
  for (FlowId fluid = 0; fluid < 5; ++fluid) {
    EXPECT_FALSE(share.withholds());
    share.remove(fluid);
  }
  EXPECT_TRUE(share.withholds());
  share.solve(solved);
  EXPECT_DOUBLE_EQ(share.rate(9), 1);
  // A newcomer gets no more than the others.
  const FlowId newcomer = share.add(uses, kUnlimited);
  share.solve(solved);
  EXPECT_DOUBLE_EQ(share.rate(9), 4500.0 / 4496);
  EXPECT_DOUBLE_EQ(share.rate(newcomer), 4500.0 / 4496);
}

}  // namespace
}  // namespace sennit::sim::flow
