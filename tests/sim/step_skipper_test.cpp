#include <numeric>

#include "sim/small_training.h"

namespace sennit::sim::test {
namespace {

/// The same programs, of a workload that does not say that its steps are alike.
class EveryStep final : public workload::Workload {
 public:
  explicit EveryStep(std::shared_ptr<const Workload> job) : job_(std::move(job)) {}

  [[nodiscard]] std::unique_ptr<workload::Program> program(workload::Rank rank) const override {
    return job_->program(rank);
  }
  [[nodiscard]] bool needs_critical_path() const override { return true; }

 private:
  std::shared_ptr<const Workload> job_;
};

const Settings kTwelveSteps{"job.0.tp=4",
                            "job.0.pp=2",
                            "job.0.global_batch=4",
                            "job.0.steps=12",
                            "job.0.algorithm=ring",
                            "fabric.link_rate=50Gbps",
                            "job.0.overlap.data=false"};

double payload_of(const Result& result) {
  const std::vector<double>& bins = result.samples.value().payload.at(0);
  return std::accumulate(bins.begin(), bins.end(), 0.0);
}

std::vector<Span> step_ends(std::vector<Span> spans) {
  std::erase_if(spans, [](const Span& span) { return !span.label->ends_step; });
  return spans;
}

void expect_same_step_ends(const std::vector<Span>& skipped, const std::vector<Span>& whole) {
  const std::vector<Span> ends = step_ends(skipped);
  const std::vector<Span> expected = step_ends(whole);
  ASSERT_EQ(ends.size(), expected.size());
  for (std::size_t index = 0; index < ends.size(); ++index) {
    EXPECT_EQ(ends[index].number, expected[index].number);
    EXPECT_NEAR(micros(ends[index].start) / micros(expected[index].start), 1, 0.001);
    EXPECT_NEAR(micros(ends[index].end) / micros(expected[index].end), 1, 0.001);
  }
}

void expect_as_if_simulated(const Settings& settings) {
  const RunOptions options{.keep_flows = true,
                           .keep_samples = true,
                           .watch = [](int /*job*/, workload::Rank rank) { return rank == 9; }};
  const scenario::Scenario scenario = scenario_with(settings, kSmallTraining);
  const Result skipped = run(scenario.simulation, options);
  Simulation simulation = scenario.simulation;
  simulation.jobs[0].workload = std::make_shared<EveryStep>(simulation.jobs[0].workload);
  const Result whole = run(simulation, options);

  EXPECT_EQ(skipped.status, whole.status);
  EXPECT_EQ(skipped.digest, run(scenario.simulation).digest);
  EXPECT_NEAR(micros(skipped.time) / micros(whole.time), 1, 0.001);
  EXPECT_EQ(skipped.jobs[0].completed_flows, whole.jobs[0].completed_flows);
  EXPECT_EQ(skipped.network.data_packets, whole.network.data_packets);
  ASSERT_EQ(skipped.flows.size(), whole.flows.size());
  EXPECT_NEAR(micros(skipped.flows[whole.flows.size() / 2].start.time_since_epoch()) /
                  micros(whole.flows[whole.flows.size() / 2].start.time_since_epoch()),
              1, 0.001);
  EXPECT_NEAR(payload_of(skipped) / payload_of(whole), 1, 0.001);
  EXPECT_NEAR(skipped.hottest_links[0].utilization / whole.hottest_links[0].utilization, 1, 0.001);
  EXPECT_EQ(skipped.jobs[0].spans.size(), whole.jobs[0].spans.size());
  expect_same_step_ends(skipped.jobs[0].spans, whole.jobs[0].spans);
  expect_same_step_ends(skipped.jobs[0].critical_path, whole.jobs[0].critical_path);
}

TEST(StepSkipper, StepsThatRepeatCountAsIfTheyWereSimulated) {
  expect_as_if_simulated(kTwelveSteps);
  expect_as_if_simulated(kTwelveSteps + "time_limit=7.7s");
}

TEST(StepSkipper, AFaultSlowsTheStepsThatItLastsFor) {
  const double step = to_seconds(train(kTwelveSteps).step);
  const Settings faulty =
      kTwelveSteps +
      fmt::format(R"(fault=[{{kind="slow",target="gpu5",rate="25Gbps",at="{}s"}}])", 5.001 * step);
  expect_as_if_simulated(faulty);
  const std::vector<Duration> steps = train(faulty).step_times;
  ASSERT_EQ(steps.size(), 12);
  EXPECT_NEAR(to_seconds(steps[4]) / step, 1, 0.001);
  EXPECT_GT(to_seconds(steps[5]) / step, 1.2);
  EXPECT_NEAR(to_seconds(steps[10]) / to_seconds(steps[6]), 1, 0.001);
}

TEST(StepSkipper, ManyStepsTakeNoMoreInstantsThanAFew) {
  const auto reports_in = [](const std::string& steps) {
    int reports = 0;
    run(scenario_with(kTwelveSteps + steps, kSmallTraining).simulation,
        {.on_progress = [&](const Progress& progress) { reports += progress.time > 0s ? 1 : 0; }});
    return reports;
  };
  EXPECT_EQ(reports_in("job.0.steps=200"), reports_in("job.0.steps=3"));
}

}  // namespace
}  // namespace sennit::sim::test
