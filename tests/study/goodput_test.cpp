#include "study/goodput.h"

#include <cmath>

#include <gmock/gmock.h>

#include "study/parts.h"
#include "support/scenarios.h"

namespace sennit::study {
namespace {

constexpr double kHour = 3600;
constexpr double kMonth = 720 * kHour;

Hazard every(double seconds, Effect effect, double repair_s = 0) {
  return {.per_second = 1 / seconds, .repair_s = repair_s, .effects = {std::move(effect)}};
}

LongRun month_of(const std::vector<Hazard>& hazards, LongRunTerms terms) {
  terms.period_s = kMonth;
  terms.step_s = 1;
  return sample_long_run(hazards, terms);
}

/// Daly (2006), exact for Poisson crashes that may also strike a checkpoint or a restart.
double daly_goodput(double between, double interval, double checkpoint, double restart) {
  return interval /
         (between * std::exp(restart / between) * std::expm1((interval + checkpoint) / between));
}

TEST(LongRun, FindsYoungsIntervalWhereCheckpointsAreShort) {
  const LongRun run = month_of({every(6 * kHour, {.crashes = true})}, {.checkpoint_s = 30});
  const double young = std::sqrt(2 * 30 * 6 * kHour);
  EXPECT_NEAR(*run.young_daly_interval_s, young, 1e-6);
  EXPECT_NEAR(run.best_interval_s / young, 1, 0.05);
  EXPECT_NEAR(run.goodput, daly_goodput(6 * kHour, run.interval_s, 30, 0), 0.001);
}

TEST(LongRun, MatchesDalysGoodputWhereYoungsRuleNoLongerHolds) {
  const LongRun run =
      month_of({every(1800, {.crashes = true})}, {.checkpoint_s = 600, .restart_s = 900});
  EXPECT_NEAR(run.goodput / daly_goodput(1800, run.interval_s, 600, 900), 1, 0.02);
  EXPECT_GT(daly_goodput(1800, run.best_interval_s, 600, 900),
            daly_goodput(1800, *run.young_daly_interval_s, 600, 900));
}

TEST(LongRun, TheWorstFaultInForceSetsThePace) {
  // Each is in force for 1 - exp(-repair / gap) of the time.
  const LongRun run = month_of({every(100 * kHour, {.slowdown = 1}, 10 * kHour),
                                every(20 * kHour, {.slowdown = 0.25}, 20 * kHour)},
                               {.checkpoint_s = 30});
  const double worse = -std::expm1(-0.1);
  const double milder = -std::expm1(-1) * (1 - worse);
  EXPECT_NEAR(run.costs[0].slowdown_s / kMonth, worse / 2, 0.002);
  EXPECT_NEAR(run.costs[1].slowdown_s / kMonth, milder / 5, 0.002);
  EXPECT_EQ(run.median_slowdown, 0.25);
  EXPECT_EQ(run.p99_slowdown, 1);
  EXPECT_EQ(run.checkpoints_s, 0);
}

TEST(LongRun, WaitsForARepairOnlyWithNoSpare) {
  const std::vector hazards{every(20 * kHour, {.crashes = true, .lost_gpus = 8}, 2 * kHour)};
  const LongRun bare = month_of(hazards, {.checkpoint_s = 30, .spare_gpus = 7});
  EXPECT_NEAR(bare.costs[0].waiting_s / kMonth, -std::expm1(-0.1), 0.002);
  EXPECT_EQ(month_of(hazards, {.checkpoint_s = 30, .spare_gpus = 800}).costs[0].waiting_s, 0);
}

TEST(LongRun, AccountsForEverySecond) {
  const LongRun run =
      month_of({every(5 * kHour, {.crashes = true, .lost_gpus = 8}, 9 * kHour),
                every(30 * kHour, {.crashes = true, .slowdown = 0.1}, kHour),
                every(kHour, {.pause_s = 100, .slowdown = 0.3}, 600)},
               {.checkpoint_s = 60, .interval_s = 1000.4, .restart_s = 600, .spare_gpus = 16});
  EXPECT_EQ(run.interval_s, 1000);
  double lost = run.checkpoints_s;
  for (const HazardCost& cost : run.costs) lost += cost.lost_s();
  EXPECT_NEAR(run.goodput + lost / kMonth, 1, 1e-9);
  EXPECT_NEAR(run.costs[2].faults, 720, 7);
  EXPECT_LT(run.p5_goodput, run.goodput);
}

TEST(Parts, AreThoseAboveTheJob) {
  const auto counts = [](const std::string& placement) {
    const sim::Simulation simulation =
        test::scenario_with({"job.0.placement=" + placement, "job.0.flows.0.to=1"}).simulation;
    std::array<std::int64_t, scenario::Failures::kKindNames.size()> by_kind{};
    for (const PartGroup& group : parts_above(simulation, 0, 1)) {
      by_kind[group.kind] += group.count;
    }
    return by_kind;
  };
  // As GPUs, links, flaps, optics and switches. A plane has 8 leaves and 4 spines.
  EXPECT_THAT(counts("0-31"), testing::ElementsAre(0, 8 * 64, 0, 32 + 96, 96));
  EXPECT_THAT(counts("0-1"), testing::ElementsAre(0, 8 * (2 + 4), 0, 2 + 40, 8 * (1 + 4)));
}

Goodput goodput_with(std::vector<std::string> settings) {
  settings.insert(settings.begin(),
                  {"fabric={gpus=8,radix=4,tiers=2,link_rate='100Gbps'}",
                   "job=[{kind='collective',op='all-to-all',size='800kB'}]", "failures.days=1"});
  Goodput goodput = prepare_goodput(
      scenario::Document::parse({"test.toml", std::string(test::kSmallFabric)}, ".", settings), {});
  run_goodput(goodput, {});
  return goodput;
}

TEST(Goodput, FindsAJobByItsNameAlone) {
  const std::vector<std::string> settings{
      "job=[{kind='permutation',size='1kB',name='1'},{kind='permutation',size='1kB',name='0'}]"};
  const auto job_named = [&](const std::string& name) {
    const TextFile file("test.toml", test::kSmallFabric);
    return prepare_goodput(scenario::Document::parse(file, ".", settings), name).job;
  };
  EXPECT_EQ(job_named("0"), 1);
  EXPECT_EQ(job_named("1"), 0);
}

Effect effect_in(const Goodput& goodput, std::string_view kind, std::string_view place) {
  for (const Hazard& hazard : goodput.hazards) {
    if (hazard.kind == kind && hazard.place == place) return hazard.effects.front();
  }
  ADD_FAILURE() << "no " << kind << " at " << place;
  return {};
}

TEST(Goodput, PlanesTurnACrashIntoASlowdownUnlessTheOpticGoes) {
  const Goodput goodput = goodput_with({"fabric.planes=2"});
  const Effect link = effect_in(goodput, "link", "gpu-leaf");
  EXPECT_FALSE(link.crashes);
  EXPECT_GT(link.slowdown, 0.3);
  EXPECT_FALSE(effect_in(goodput, "switch", "leaf").crashes);
  EXPECT_TRUE(effect_in(goodput, "optic", "gpu-leaf").crashes);
  EXPECT_EQ(effect_in(goodput, "optic", "gpu-leaf").lost_gpus, 1);
}

TEST(Goodput, PricesAJobOfDays) {
  // Each of 8 GPUs sends seven eighths of a petabyte at 10 Gb/s, with a header and a SACK a packet.
  const Goodput goodput =
      goodput_with({"engine=flow", "fabric.link_rate=5Gbps", "fabric.planes=2", "job.0.size=1PB"});
  EXPECT_NEAR(goodput.terms.step_s, 7e15 / 1e10 * (4258 + 178) / 4096, 0.02 * 7e5);
  EXPECT_FALSE(effect_in(goodput, "link", "gpu-leaf").crashes);
}

TEST(Goodput, RoceRidesOutOnlyAFlapThatIsShorterThanItsRetries) {
  const Goodput usual = goodput_with({"transport.kind=roce"});
  EXPECT_TRUE(effect_in(usual, "flap", "gpu-leaf").crashes);
  EXPECT_EQ(effect_in(usual, "switch", "leaf").lost_gpus, 2);
  EXPECT_FALSE(effect_in(usual, "switch", "spine").crashes);

  const Effect brief = effect_in(
      goodput_with({"transport.kind=roce", "failures.flap.repair=100ms"}), "flap", "gpu-leaf");
  EXPECT_FALSE(brief.crashes);
  // Each wait for a retry is twice the last.
  EXPECT_GT(brief.pause_s, 0.1);
  EXPECT_LT(brief.pause_s, 0.21);
}

TEST(Goodput, CircuitsGiveUpASwitchForOneLink) {
  const Goodput goodput = goodput_with(
      {"fabric={kind='optical',gpus=4,switches=2,link_rate='100Gbps',reconfiguration='0s'}",
       "job.0.size=80MB"});
  EXPECT_NEAR(effect_in(goodput, "link", "gpu-leaf").slowdown, 1, 0.05);
  EXPECT_TRUE(effect_in(goodput, "optic", "gpu-leaf").crashes);
}

TEST(Goodput, KeepsAStandingFaultAndLeavesOutATimedOne) {
  const Goodput timed = goodput_with({"fault=[{kind='down',target='gpu0',at='1us'}]"});
  EXPECT_TRUE(timed.run);
  EXPECT_THAT(timed.scenario.findings.warnings, testing::Contains(testing::HasSubstr("gpu0")));
  EXPECT_FALSE(goodput_with({"fault=[{kind='down',target='gpu0'}]"}).run);
}

}  // namespace
}  // namespace sennit::study
