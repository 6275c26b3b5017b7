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
  EXPECT_FALSE(compare_over({"job.0.flows.0.size=10kB,20kB"}).contest.verdict);
  EXPECT_FALSE(compare_over({"job.0.sla.deadline=1ns,1s"}).contest.verdict);
  const Comparison comparison =
      compare_over({"time_limit=1ns,1s,1s", "fabric.planes=8,1,8"}, {"job.0.flows.0.size=1MB"});
  ASSERT_TRUE(comparison.contest.verdict);
  EXPECT_EQ(comparison.contest.verdict->usd[0], std::nullopt);
  EXPECT_EQ(comparison.contest.verdict->cheapest, 2);
  EXPECT_THAT(comparison.contest.verdict->ranking, testing::ElementsAre(2, 1));
}

TEST(Comparison, RanksNoLayoutThatDoesNotFit) {
  // Alone on a GPU, the model needs 16 bytes for each of 8 billion parameters.
  const Comparison comparison =
      compare_over({"job.0.tp=1,4,8"}, {"engine=flow", "fabric.gpus=8", "node.gpu=h100",
                                        "job=[{kind='training',model='llama3.1-8b',sequence=4096,"
                                        "global_batch=16,sharding='none'}]"});
  EXPECT_LT(comparison.designs[0].result.time, comparison.designs[1].result.time);
  EXPECT_EQ(comparison.designs[0].ruled_out, Texts{"does-not-fit"});
  EXPECT_THAT(comparison.contest.verdict.value().ranking, testing::ElementsAre(1, 2));
}

TEST(Comparison, RanksDesignsOnlyAgainstThoseWithTheSameFaults) {
  const std::string slow = "[{kind='slow',target='gpu0',rate='10Gbps'}]";
  const Comparison comparison =
      compare_over({fmt::format("fault=[],{0},[],{0}", slow), "fabric.planes=1,1,8,8"},
                   {"job.0.flows.0.size=1MB"});
  EXPECT_THAT(comparison.contest.verdict.value().ranking, testing::ElementsAre(2, 0));
  ASSERT_EQ(comparison.under_faults.size(), 1);
  EXPECT_THAT(comparison.under_faults[0].verdict.value().ranking, testing::ElementsAre(3, 1));
  EXPECT_EQ(comparison.designs[1].ruled_out, Texts{"fault"});
  EXPECT_EQ(comparison.designs[3].without_fault, 2);
  // A tenth of the rate makes it about nine times its own length longer.
  EXPECT_NEAR(slowdown_of(comparison, comparison.designs[1]).value(), 8.5, 1);

  EXPECT_FALSE(compare_over({"fault=[]," + slow}).contest.verdict);
  EXPECT_TRUE(compare_over({"fabric.planes=1,8"}, {"job.0.flows.0.size=1MB", "fault=" + slow})
                  .contest.verdict);
}

TEST(Comparison, KeepsARefusedDesignAndRanksTheRest) {
  const Comparison comparison =
      compare_over({"fabric.planes=9,1,8", "job.0.flows.0.size=2MB,1MB,1MB"});
  EXPECT_THAT(comparison.designs[0].refusal, testing::HasSubstr("--vary fabric.planes"));
  EXPECT_EQ(comparison.designs[0].ruled_out, Texts{"bad-input"});
  EXPECT_THAT(comparison.contest.verdict.value().ranking, testing::ElementsAre(2, 1));
  std::vector<Difference> stated = comparison.differences;
  std::erase_if(stated, std::mem_fn(&Difference::is_implied));
  ASSERT_EQ(stated.size(), 2);
  EXPECT_THAT(stated[0].values, testing::ElementsAre("9", "1", "8"));
  EXPECT_THAT(test::refusal_of([] { compare_over({"fabric.planes=9,10"}); }),
              testing::HasSubstr("out of range"));
}

TEST(Comparison, AReversalsPriceMakesTheTwoCostTheSame) {
  const Texts varied{"fabric.planes=4,8"};
  const Comparison before = compare_over(varied, {"job.0.flows.0.size=1MB"});
  const auto& reversals = before.contest.verdict->reversals;
  const auto optic = std::ranges::find(reversals, "prices.optic.usd", &Verdict::Reversal::key);
  ASSERT_NE(optic, reversals.end());
  const double price = before.designs[0].bill.prices.items[Prices::kOptic].usd * optic->factor;
  const Comparison after =
      compare_over(varied, {"job.0.flows.0.size=1MB", fmt::format("prices.optic.usd={}", price)});
  EXPECT_NEAR(*after.contest.verdict->usd[0] / *after.contest.verdict->usd[1], 1, 1e-9);
}

TEST(Comparison, RanksTrainingByTheTokenWhateverItsSize) {
  const Comparison comparison =
      compare_over({"fabric.gpus=2,4", "job.0.global_batch=2,8"},
                   {"engine=flow", "node.gpu=mi300x", "node.gpus=2",
                    "job=[{kind='training',model='llama3.1-8b',sequence=1024,global_batch=2}]"});
  ASSERT_TRUE(comparison.contest.verdict);
  const Design& larger = comparison.designs[1];
  const double steps = 1e9 / (8 * 1024);
  EXPECT_NEAR(*comparison.contest.verdict->usd[1] /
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
