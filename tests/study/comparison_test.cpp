#include "study/comparison.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "support/scenarios.h"

namespace sennit::study {
namespace {

using scenario::Prices;
using Texts = std::vector<std::string>;

Comparison compare_over(const Texts& varied, const Texts& fixed = {}, int threads = 1) {
  const test::ScratchFolder folder;
  Comparison comparison =
      prepare_comparison(Texts{folder.write("s.toml", test::kSmallFabric)}, {varied, true, fixed});
  run_comparison(comparison, {.threads = threads});
  return comparison;
}

TEST(Comparison, ListsWhatDiffersAndNotHowItIsSpelt) {
  const Comparison comparison = compare_over(
      {"job.0.flows.0.size=1MB,1000kB", "fabric.link_rate=100Gbps,12.5GB/s", "seed=1,2"});
  ASSERT_EQ(comparison.differences.size(), 1);
  EXPECT_EQ(comparison.differences[0].key, "seed");
  EXPECT_THAT(comparison.differences[0].values, testing::ElementsAre("1", "2"));
}

TEST(Comparison, KnowsOneFileByTwoPaths) {
  const test::ScratchFolder folder;
  std::filesystem::create_symlink(folder.write("a.cm", "Nodes 2\n0->1 start 0 size 5"),
                                  folder.path() / "b.cm");
  const Comparison comparison =
      compare_over({fmt::format("job.0.file={0}/a.cm,{0}/b.cm", folder.path().string())},
                   {"job=[{kind='trace'}]"});
  EXPECT_THAT(comparison.differences, testing::IsEmpty());
}

TEST(Comparison, RefusesToVaryOneSettingUnderTwoNames) {
  for (const std::string key : {"job.x.start", "job.00.start"}) {
    EXPECT_THAT(test::refusal_of([&] {
                  compare_over({"job.0.start=1us,2us", key + "=3us,4us"}, {"job.0.name=x"});
                }),
                testing::HasSubstr("would undo --vary job.0.start"));
  }
}

TEST(Comparison, NamesAllItsDesignsInOneFormThatTellsThemApart) {
  const auto names_of = [](const Texts& varied) {
    const test::ScratchFolder folder;
    const Comparison comparison =
        prepare_comparison(Texts{folder.write("s.toml", test::kSmallFabric)}, {varied, true, {}});
    return Texts{comparison.designs[0].name, comparison.designs[1].name};
  };
  EXPECT_EQ(names_of({"transport.kind=mrc,roce", "fabric.planes=8,1"}),
            (Texts{"mrc/planes=8", "roce/planes=1"}));
  EXPECT_EQ(names_of({"fabric.oversubscription=1,3", "fabric.planes=8,1"}), (Texts{"1/8", "3/1"}));
  EXPECT_EQ(names_of({"fault=[[],[{kind='down',target='plane0'}]]"}), (Texts{"#1", "#2"}));
  EXPECT_EQ(names_of({"seed=1,1"}), (Texts{"#1", "#2"}));
}

TEST(Comparison, ThreadedRunsGiveTheSameResults) {
  const Texts varied{"transport.kind=mrc,roce,mrc", "fabric.planes=8,1,2"};
  const Comparison alone = compare_over(varied, {"job.0.flows.0.size=200kB"});
  const Comparison together = compare_over(varied, {"job.0.flows.0.size=200kB"}, 3);
  for (int index = 0; index < 3; ++index) {
    EXPECT_EQ(together.designs[index].result.digest, alone.designs[index].result.digest);
  }
}

TEST(Comparison, RanksOnlyThoseThatFinishTheSameWork) {
  EXPECT_FALSE(compare_over({"job.0.flows.0.size=10kB,20kB"}).verdict);
  EXPECT_FALSE(compare_over({"job.0.sla.deadline=1ns,1s"}).verdict);
  const Comparison comparison =
      compare_over({"time_limit=1ns,1s,1s", "fabric.planes=8,1,8"}, {"job.0.flows.0.size=1MB"});
  ASSERT_TRUE(comparison.verdict);
  EXPECT_EQ(comparison.verdict->usd[0], std::nullopt);
  EXPECT_EQ(comparison.verdict->cheapest, 2);
  EXPECT_THAT(comparison.verdict->ranking, testing::ElementsAre(2, 1));
}

TEST(Comparison, AReversalsPriceMakesTheTwoCostTheSame) {
  const Texts varied{"fabric.planes=4,8"};
  const Comparison before = compare_over(varied, {"job.0.flows.0.size=1MB"});
  const auto& reversals = before.verdict->reversals;
  const auto optic = std::ranges::find(reversals, "prices.optic.usd", &Verdict::Reversal::key);
  ASSERT_NE(optic, reversals.end());
  const double price = before.designs[0].bill.prices.items[Prices::kOptic].usd * optic->factor;
  const Comparison after =
      compare_over(varied, {"job.0.flows.0.size=1MB", fmt::format("prices.optic.usd={}", price)});
  EXPECT_NEAR(*after.verdict->usd[0] / *after.verdict->usd[1], 1, 1e-9);
}

TEST(Comparison, RanksTrainingByTheTokenWhateverItsSize) {
  const Comparison comparison = compare_over(
      {"fabric.gpus=2,4", "job.0.global_batch=2,8"},
      {"engine=flow", "job=[{kind='training',model='llama3.1-8b',sequence=1024,global_batch=2}]"});
  ASSERT_TRUE(comparison.verdict);
  const Design& larger = comparison.designs[1];
  const double steps = 1e9 / (8 * 1024);
  EXPECT_NEAR(*comparison.verdict->usd[1] /
                  (steps * to_seconds(larger.result.time) * larger.bill.usd_per_second()),
              1, 1e-6);
}

TEST(Bill, PricesSwitchesByCapacityAndOpticsByCount) {
  const scenario::Scenario scenario = test::scenario_with(
      {"prices={switch={usd=64,watts=128},optic={usd=1,watts=2},nic={usd=0,watts=0}}"});
  const Bill bill = make_bill(scenario.simulation, *scenario.prices);
  // 96 switches of 8 x 100G, each a 64th of 51.2T, and one optic for each switch and each GPU.
  EXPECT_DOUBLE_EQ(bill.network_usd(), 96 + (96 + 32));
  EXPECT_DOUBLE_EQ(bill.network_watts(), 2 * bill.network_usd());
  EXPECT_NEAR(bill.usd_per_second() * 3600,
              (224 + 32 * 35'000.0) / (5 * 8766) + (448 + 32 * 1200.0) / 1000 * 0.1, 1e-9);
}

TEST(Bill, HasACoherentOpticAtEachEndOfALongLink) {
  const scenario::Scenario scenario = test::scenario_with(
      {"prices={}", "sites={count=2,distance='100km',ports=6,port_rate='400Gbps'}"});
  EXPECT_EQ(make_bill(scenario.simulation, *scenario.prices).quantities[Prices::kCoherentOptic],
            2 * 6 * 0.5);
}

TEST(CommonEngine, IsOneThatAllCanRun) {
  const EnginePreference small{"small", true, "packet", "it is small", {"packet", "flow"}};
  const EnginePreference large{"large", true, "flow", "it is large", {"packet", "flow"}};
  const EnginePreference storm{"storm", true, "packet", "it has a storm", {"packet"}};
  const EnginePreference circuits{"circuits", true, "flow", "it has circuits", {"flow"}};
  const EnginePreference named{"named", false, "packet", "", {"packet", "flow"}};
  const auto choose = [](const std::vector<EnginePreference>& preferences) {
    return choose_engine(preferences);
  };
  EXPECT_EQ(choose({small, small}).name, "packet");
  EXPECT_EQ(choose({small, small}).reason, "it is small");
  EXPECT_EQ(choose({small, large}).name, "flow");
  EXPECT_EQ(choose({small, large}).reason, "for large, it is large");
  EXPECT_EQ(choose({large, storm}).name, "packet");
  EXPECT_EQ(choose({large, named}).name, "packet");
  EXPECT_THAT(test::refusal_of([&] {
                choose({storm, circuits});
              }),
              testing::HasSubstr("no engine"));
}

}  // namespace
}  // namespace sennit::study
