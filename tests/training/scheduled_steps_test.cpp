// Whole steps under each schedule and under DiLoCo, on the engines.

#include <numeric>

#include "report/summary.h"
#include "sim/small_training.h"
#include "support/errors.h"

namespace sennit::sim::test {
namespace {

constexpr auto kTinyModel = "job.0.model={layers=8,hidden=256,heads=4,ffn=512,vocabulary=512}";
constexpr std::array kSplitSchedules = {"zb-h1", "zb-v", "dualpipe", "dualpipe-v", "delay-aware"};

Settings under(std::string_view schedule, Settings settings) {
  settings.push_back(fmt::format("job.0.schedule='{}'", schedule));
  return settings;
}

double seconds_of(const Settings& settings) { return to_seconds(train(settings).step); }

std::string refusal_of_training(const Settings& settings) {
  return sennit::test::refusal_of([&] { scenario_with(settings, kSmallTraining); });
}

void expect_parts_add_up(const Settings& settings) {
  SCOPED_TRACE(testing::PrintToString(settings));
  const JobResult job = run_training(settings).jobs[0];
  ASSERT_TRUE(job.time);
  EXPECT_EQ(job.completed_flows, job.flows);
  const std::vector<Duration>& steps = job.training->step_times;
  EXPECT_EQ(std::accumulate(steps.begin(), steps.end(), Duration()), *job.time);
  EXPECT_THAT(steps, testing::Each(testing::Gt(0s)));
  Duration sum{};
  for (const auto& [name, time] : job.training->breakdown.named()) {
    EXPECT_GE(time, 0s) << name;
    sum += time;
  }
  EXPECT_EQ(sum, job.training->step);
}

TEST(ScheduledSteps, DoTheSameComputeWithLessBubble) {
  const Settings grid{"job.0.placement=0-3", "job.0.pp=4", "job.0.recompute=full"};
  const TrainingResult plain = train(grid);
  for (const char* schedule : {"zb-h1", "zb-v", "dualpipe-v"}) {
    const TrainingResult split = train(under(schedule, grid));
    EXPECT_NEAR(part(split, Purpose::kCompute) / part(plain, Purpose::kCompute), 1, 0.005);
    EXPECT_NEAR(to_seconds(split.losses.recompute), to_seconds(plain.losses.recompute), 1e-9);
    EXPECT_LT(split.breakdown.bubble, scale(plain.breakdown.bubble, 0.6)) << schedule;
  }
}

// ZB-H1's bubble is (p - 1)(F + I - W) and 1F1B's is (p - 1)(F + I + W), which gives W. Attention
// adds nothing to it.
TEST(ScheduledSteps, WeightGradientsTakeTheProductsOfAForwardPassAtAnySequence) {
  const auto weights_at = [](int sequence, int micro_batch) {
    const Settings grid{"job.0.placement=0-3",
                        "job.0.pp=4",
                        "job.0.recompute=none",
                        fmt::format("job.0.sequence={}", sequence),
                        fmt::format("job.0.micro_batch={}", micro_batch),
                        fmt::format("job.0.global_batch={}", 16 * micro_batch),
                        "job.0.efficiency={matmul=1}"};
    return to_seconds(train(grid).breakdown.bubble - train(under("zb-h1", grid)).breakdown.bubble) /
           (3 * 2);
  };
  const double at_peak = 2 * 4 * kLayerParameters * 32'768 / 989e12;
  EXPECT_THAT(weights_at(32'768, 1) / at_peak, between(1, 1.15));
  EXPECT_NEAR(weights_at(32'768, 1) / weights_at(4096, 8), 1, 0.02);
}

TEST(ScheduledSteps, FinishWithAnyMixOfParallelism) {
  for (const char* schedule : kSplitSchedules) {
    for (const Settings& mix : std::vector<Settings>{
             {"job.0.pp=2", "job.0.tp=2", "job.0.cp=2", "job.0.model.tied=true", "job.0.steps=2"},
             {"job.0.pp=2", "job.0.global_batch=32", "job.0.sharding=full", "job.0.reshard=true",
              "job.0.shard_replicas=2"},
             {"job.0.pp=4", "job.0.tp=2", "job.0.sharding=none", "job.0.overlap.data=false",
              "job.0.model.layers=11"},
             {"job.0.pp=2", "job.0.global_batch=32", kWithExperts, "job.0.ep=8",
              "job.0.expert_skew=1.5", "job.0.merge_layers=true"},
             {"job.0.pp=4", "job.0.tp=2", "sites.distance=500km", "sites.ports=8",
              "job.0.across_sites=pipeline"}}) {
      expect_parts_add_up(under(schedule, mix));
    }
  }
}

TEST(ScheduledSteps, TakeAboutAsLongOnBothEngines) {
  for (const char* schedule : kSplitSchedules) {
    const Settings tiny =
        under(schedule, {kTinyModel, "job.0.sequence=128", "job.0.placement=0,4,8,12", "job.0.pp=4",
                         "job.0.global_batch=8", "fabric.link_rate=25Gbps"});
    EXPECT_NEAR(seconds_of(tiny) / seconds_of(tiny + "engine=packet"), 1, 0.15) << schedule;
  }
}

TEST(ScheduledSteps, APairHidesAllToAllsAsFarAsItHasCompute) {
  const Settings experts{"job.0.pp=2", "job.0.global_batch=256",  kWithExperts,
                         "job.0.ep=8", "job.0.merge_layers=true", "job.0.overlap.expert=false"};
  const TrainingResult apart = train(under("zb-v", experts + "fabric.link_rate=1600Gbps"));
  const TrainingResult paired = train(under("dualpipe-v", experts + "fabric.link_rate=1600Gbps"));
  EXPECT_LT(part(paired, Purpose::kExpert), 0.25 * part(apart, Purpose::kExpert));

  // Where the tokens take far longer than the compute, no more than the compute is saved.
  const TrainingResult slow = train(under("zb-v", experts + "fabric.link_rate=25Gbps"));
  const double saved =
      to_seconds(slow.step) - seconds_of(under("dualpipe-v", experts + "fabric.link_rate=25Gbps"));
  EXPECT_LT(saved, part(slow, Purpose::kCompute));
}

TEST(ScheduledSteps, DualPipeHoldsTwoStagesWeightsAndSumsTheirGradients) {
  const Settings grid{"job.0.placement=0,4,8,12", "job.0.pp=4", "job.0.sequence=16",
                      "fabric.link_rate=10Gbps"};
  const TrainingResult one = train(under("zb-h1", grid));
  const TrainingResult two = train(under("dualpipe", grid));
  const double stage = 4 * kLayerParameters;
  EXPECT_NEAR(static_cast<double>(two.model.memory - one.model.memory) / (16 * stage), 1, 0.02);
  // An all-reduce between two ranks sends each one's bytes once.
  EXPECT_NEAR(part(two, Purpose::kPipeline) / wire_seconds(2 * stage * 2, 10), 1, 0.05);
}

TEST(ScheduledSteps, InputGradientsKeepWhatWeightGradientsNeedEvenUnderRecomputation) {
  const Settings grid{"job.0.placement=0-3", "job.0.pp=4", "job.0.recompute=full",
                      "software.fragmentation=0", "software.activation_memory=1"};
  // The last stage has four micro-batches between I and W. Each of its four layers keeps the inputs
  // and the outputs of its products, where 1F1B's first stage keeps each layer's input.
  const double kept = (4096 + 3 * 4096) + 2 * 4096 + (4096 + 2 * 8192) + (8192 + 4096);
  const double more = 4 * 4 * 4096 * 2 * (kept - 4096);
  EXPECT_NEAR(
      static_cast<double>(train(under("zb-h1", grid)).model.memory - train(grid).model.memory) /
          more,
      1, 0.03);
}

TEST(ScheduledSteps, RefuseShapesThatTheyCannotRun) {
  for (const auto& [settings, message] : std::vector<std::pair<Settings, std::string>>{
           {under("zb-h1", {}), "needs a pipeline"},
           {under("zb-v", {"job.0.pp=2", "job.0.interleave=4"}), "write 2, or leave it out"},
           {under("dualpipe-v", {"job.0.pp=4"}),
            "at least 2 x pp = 8 micro-batches, and the job has 4"},
           {under("dualpipe", {"job.0.placement=0-2", "job.0.pp=3"}), "needs an even pp"},
           {under("dualpipe", {"job.0.pp=2", "job.0.global_batch=40"}), "even number of micro"},
           {under("zb-v", {"job.0.pp=2", "job.0.max_in_flight=3"}), "\"delay-aware\""},
           {under("zb-h2", {}), "did you mean \"zb-h1\""},
           {under("absent.csv", {}), "leads to"}}) {
    EXPECT_THAT(refusal_of_training(settings), HasSubstr(message));
  }
}

TEST(ScheduledSteps, FromAFileFollowItsOrderAndItsSends) {
  const ScratchFolder folder;
  const Settings two{"job.0.placement=0,4", "job.0.pp=2", "job.0.global_batch=2"};
  const auto from = [&](std::string_view text) {
    return under(folder.write("s.csv", text).string(), two);
  };
  const double built_in = seconds_of(two);
  EXPECT_EQ(seconds_of(from("0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1")), built_in);
  // Either way, the second stage starts a forward pass late: one of the nine that the step takes.
  EXPECT_NEAR(seconds_of(from("0F0,0F1,0B1,0B0\n1F1,1B1,1F0,1B0")) / built_in, 10.0 / 9, 0.02);
  EXPECT_NEAR(seconds_of(from("0F0,0F1,0SEND_F0,0SEND_F1,0RECV_B0,0B0,0RECV_B1,0B1\n"
                              "1RECV_F0,1F0,1B0,1SEND_B0,1RECV_F1,1F1,1B1,1SEND_B1")) /
                  built_in,
              10.0 / 9, 0.02);
  expect_parts_add_up(from("0F0,3F0,(0F1;3I0)OVERLAP_F_B,3F1,3B1,3W0,0B1,0B0\n"
                           "1F0,2F0,1F1,2F1,2B1,1B1,2I0,1B0,2W0") +
                      "job.0.placement=0-7" + "job.0.global_batch=8" + "job.0.sharding=full" +
                      "job.0.reshard=true");
  EXPECT_THAT(refusal_of_training(from("0F0,0B0\n1F0,1B0")),
              HasSubstr("orders 1 micro-batch, and the job has 2"));
  EXPECT_THAT(refusal_of_training(from("0F0,0B0")), HasSubstr("write pp = 1"));
}

TEST(ScheduledSteps, DelayAwareIsH1InOneSiteAndFasterBetweenTwo) {
  const Settings grid{"job.0.tp=2", "job.0.pp=8", "job.0.global_batch=32"};
  EXPECT_EQ(train(under("delay-aware", grid)).step, train(under("zb-h1", grid)).step);
  const Settings far = grid + "sites.distance=1500km";
  const double planned = seconds_of(under("delay-aware", far));
  EXPECT_LT(planned, 0.8 * seconds_of(under("zb-h1", far)));
  EXPECT_LT(seconds_of(under("delay-aware", far + "job.0.max_in_flight=16")), planned);
  EXPECT_GT(seconds_of(under("delay-aware", far + "job.0.max_in_flight=2")), 2 * planned);
}

/// Two sites of one node each, whose NICs take several steps to carry the weights.
Settings with_diloco(std::string_view table) {
  return {"sites.distance=1km", "node.gpus=8", "fabric.link_rate=12.5Gbps",
          "job.0.tp=2",         "job.0.pp=2",  fmt::format("job.0.diloco={{{}}}", table)};
}

TEST(Diloco, AddsOneExchangeToEachPeriodOfLocalSteps) {
  const double local =
      seconds_of({"job.0.placement=0-7", "node.gpus=8", "fabric.link_rate=12.5Gbps", "job.0.tp=2",
                  "job.0.pp=2", "job.0.global_batch=8"});
  for (const auto& [precision, size] : {std::pair{"fp32", 4.0}, {"fp4", 0.5 + 4.0 / 128}}) {
    const Result run =
        run_training(with_diloco(fmt::format("period=100,precision='{}'", precision)));
    const TrainingResult& result = *run.jobs[0].training;
    EXPECT_EQ(result.step_times.size(), 3);
    EXPECT_NEAR(to_seconds(*result.diloco->local_step) / local, 1, 0.01);
    EXPECT_NEAR(static_cast<double>(result.diloco->fragment_bytes) / (size * kSmallParameters), 1,
                1e-6);
    EXPECT_NEAR(100 * to_seconds(result.step - *result.diloco->local_step) /
                    wire_seconds(size * kSmallParameters, 100),
                1, 0.1);
  }
}

TEST(Diloco, AFewStepsGiveTheMeanOfWholePeriods) {
  for (const char* table :
       {"period=6", "period=6,fragments=2,overlap_steps=1", "period=6,overlap_steps=3",
        "period=2,overlap_steps=1", "period=2,fragments=2"}) {
    expect_parts_add_up(with_diloco(table));
    const auto time_of = [&](const char* steps) {
      return to_seconds(*run_training(with_diloco(table) + steps).jobs[0].time);
    };
    const double period = time_of("job.0.steps=13") - time_of("job.0.steps=7");
    EXPECT_NEAR(6 * seconds_of(with_diloco(table)) / period, 1, 0.005) << table;
  }
}

TEST(Diloco, HidesAnExchangeThatIsShorterThanItsOverlap) {
  const TrainingResult hidden = train(with_diloco("period=32,fragments=8,overlap_steps=2"));
  EXPECT_NEAR(to_seconds(hidden.step) / to_seconds(*hidden.diloco->local_step), 1, 0.01);
  EXPECT_GT(train(with_diloco("period=32,fragments=8")).step, scale(hidden.step, 1.05));
}

TEST(Diloco, RunsWithAnyShardingScheduleAndEngine) {
  const Settings base = with_diloco("period=4,fragments=2,overlap_steps=1");
  expect_parts_add_up(base + "job.0.sharding=none" + "job.0.schedule=dualpipe");
  expect_parts_add_up(base + kWithExperts + "job.0.ep=2" + "job.0.schedule=zb-v" + "job.0.steps=5");
  expect_parts_add_up(base + "job.0.sharding=full" + "job.0.shard_replicas=2");
  const Settings tiny = base + kTinyModel + "job.0.sequence=128" + "job.0.global_batch=4";
  EXPECT_NEAR(seconds_of(tiny) / seconds_of(tiny + "engine=packet"), 1, 0.15);
}

TEST(Diloco, SaysThatItTimesStepsAndNotConvergence) {
  const Result run = run_training(with_diloco("period=10"));
  EXPECT_THAT(report::summarize(run), HasSubstr("times steps and not convergence"));
  EXPECT_THAT(run.jobs[0].training->model.evidence, HasSubstr("none had DiLoCo"));
}

TEST(Diloco, RefusesWhatWouldCrossInEveryStep) {
  const Settings base = with_diloco("period=8");
  for (const auto& [settings, message] : std::vector<std::pair<Settings, std::string>>{
           {with_diloco("period=8,fragments=3"), "period of 8 steps"},
           {with_diloco("period=8,fragments=2,overlap_steps=4"), "write 3 or less"},
           {base + "job.0.steps=1", "write 3 or more"},
           {base + "job.0.across_sites=pipeline", "whole pipelines"},
           {base + "job.0.placement=0-11" + "job.0.global_batch=12", "as many whole replicas"},
           {base + kWithExperts + "job.0.ep=4", "one of DiLoCo's sites"},
           {base + "job.0.precision=fp8-between-sites", "diloco.precision"}}) {
    EXPECT_THAT(refusal_of_training(settings), HasSubstr(message));
  }
}

}  // namespace
}  // namespace sennit::sim::test
