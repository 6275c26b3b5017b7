#include <fmt/core.h>

#include "training/named_schedule.h"
#include "training/step_oracle.h"

namespace sennit::training {
namespace {

StepOracle step_of(std::string_view name, int stages, int micro_batches, const UnitCosts& costs) {
  const SchedulePointer schedule = schedule_named(name);
  return {*schedule, {stages, schedule->interleave().value_or(1), micro_batches}, costs};
}

/// The tally counts the slots, and each chunk begins and ends on an edge and has no other.
void expect_tally_and_edges(const StageOrder& order) {
  std::map<std::uint64_t, std::int64_t> forms;
  std::map<int, std::vector<bool>> edges;
  for (std::int64_t index = 0; index < order.length(); ++index) {
    const Slot slot = order.at(index);
    ++forms[slot.form()];
    edges[slot.task.chunk].push_back(slot.task.is_edge);
    if (slot.beside) edges[slot.beside->chunk].push_back(slot.beside->is_edge);
  }
  for (const auto& [slot, times] : order.tally()) forms[slot.form()] -= times;
  for (const auto& [form, left] : forms) EXPECT_EQ(left, 0);
  for (const auto& [chunk, marks] : edges) {
    EXPECT_TRUE(marks.front() && marks.back() && std::ranges::count(marks, true) == 2);
  }
}

TEST(Schedules, MakeEveryPassOnceAndFinishOnAnyShapeThatTheyTake) {
  for (const ScheduleType* type : built_in_schedules()) {
    const SchedulePointer schedule = schedule_named(type->name);
    int taken = 0;
    for (const int stages : {1, 2, 3, 4, 6}) {
      for (const int batches : {1, 2, 3, 5, 7, 8, 12, 13, 22}) {
        const PipelineShape shape{stages, schedule->interleave().value_or(1 + batches % 3),
                                  batches};
        if (!schedule->objection(shape).empty()) continue;
        SCOPED_TRACE(fmt::format("{} {} {}", type->name, stages, batches));
        const StepOracle finishes(*schedule, shape, {});
        for (int stage = 0; stage < stages; ++stage) {
          expect_tally_and_edges(*schedule->order(shape, stage));
        }
        ++taken;
      }
    }
    EXPECT_GE(taken, 8) << type->name;
  }
}

TEST(Schedules, WithWholePassesHaveTheTextbookBubbleWhereTheCountsDivide) {
  for (const char* name : {"1f1b", "gpipe"}) {
    for (const auto [stages, interleave, batches] :
         {PipelineShape{2, 1, 1}, {5, 1, 7}, {3, 2, 3}, {4, 4, 12}, {6, 3, 18}}) {
      EXPECT_EQ(StepOracle(*schedule_named(name), {stages, interleave, batches}, {}).time(),
                3 * (batches * interleave + stages - 1));
    }
  }
}

// Qi et al., "Zero Bubble Pipeline Parallelism" (arXiv 2401.10241), tables 5 and 9.
TEST(Schedules, HaveThePublishedBubbleRates) {
  struct Row {
    int stages;
    UnitCosts costs;
    double one_f_one_b;
    double h1;
  };
  for (const auto& [stages, costs, one_f_one_b, h1] :
       {Row{8, {18.522, 18.086, 9.337, 0.601}, 0.2431, 0.1585},
        Row{16, {11.347, 11.248, 8.132, 0.377}, 0.2552, 0.1397},
        Row{32, {10.419, 10.207, 7.715, 0.408}, 0.2646, 0.1421}}) {
    const double work = 3 * stages * (costs.forward + costs.input + costs.weight);
    EXPECT_NEAR(1 - work / step_of("1f1b", stages, 3 * stages, costs).time(), one_f_one_b, 5e-5);
    EXPECT_NEAR(1 - work / step_of("zb-h1", stages, 3 * stages, costs).time(), h1, 5e-5);
  }
}

TEST(Schedules, RankAsPublishedOnFourStagesAndTenMicroBatches) {
  EXPECT_EQ(step_of("1f1b", 4, 10, {2, 2, 2}).time(), 78);
  EXPECT_EQ(step_of("zb-h1", 4, 10, {2, 2, 2}).time(), 66);
  EXPECT_EQ(step_of("zb-v", 4, 10, {}).time(), 63);
  EXPECT_EQ(step_of("zb-v", 4, 10, {}).longest_stage(), 60);
  EXPECT_EQ(step_of("dualpipe-v", 4, 10, {}).time(), 66);
}

// DeepSeek gives the bubble of P stages as (P/2 - 1)(F&B + B - 3W), and P + 1 activations.
TEST(Schedules, DualPipeHasDeepSeeksBubbleAndActivations) {
  for (const int stages : {4, 8, 16}) {
    const int bubble = (stages / 2 - 1) * (3 + 2 - 3);
    const StepOracle both_ways = step_of("dualpipe", stages, 2 * stages + 8, {});
    EXPECT_EQ(both_ways.time(), 3 * (2 * stages + 8) + bubble);
    EXPECT_EQ(both_ways.most_held(), stages + 1);
    const StepOracle folded = step_of("dualpipe-v", stages / 2, stages + 4, {});
    EXPECT_EQ(folded.time(), both_ways.time());
    EXPECT_EQ(folded.most_held(), stages + 1);
  }
}

TEST(Schedules, WithZeroBubbleHoldNoMoreThanOneFOneB) {
  EXPECT_EQ(step_of("1f1b", 6, 20, {}).most_held(), 6);
  EXPECT_EQ(step_of("zb-h1", 6, 20, {}).most_held(), 6);
  EXPECT_EQ(step_of("zb-v", 6, 20, {}).most_held(), 2 * 6);
}

TEST(Schedules, DescribeAMillionMicroBatchesInAFewSlots) {
  for (const char* name : {"zb-h1", "zb-v", "dualpipe", "dualpipe-v"}) {
    const SchedulePointer schedule = schedule_named(name);
    const auto order = schedule->order({8, *schedule->interleave(), 1'000'000}, 3);
    const auto [begin, end] = order->repetition();
    EXPECT_LT(order->length() - (end - begin), 200) << name;
    EXPECT_GT(order->length(), 1'000'000) << name;
  }
}

StepOracle delay_aware_step(const PipelineShape& shape, const UnitCosts& costs) {
  PipelineTimes times{
      std::vector(shape.stages, PipelineTimes::Stage{costs.forward, costs.input, costs.weight}),
      std::vector<PipelineTimes::Hop>(shape.stages - 1)};
  times.hops[(shape.stages - 1) / 2] = costs.middle;
  return {*schedule_named("delay-aware")->adapted(shape, times), shape, costs};
}

TEST(DelayAware, TakesTheTimeOfH1WithNoDelayAndNeverMoreOrMoreMemory) {
  for (const PipelineShape shape : {PipelineShape{2, 1, 1}, {4, 1, 10}, {5, 1, 3}, {8, 1, 24}}) {
    EXPECT_EQ(delay_aware_step(shape, {}).time(),
              step_of("zb-h1", shape.stages, shape.micro_batches, {}).time());
    for (const PipelineTimes::Hop hop : {PipelineTimes::Hop{0.5, 0}, {3, 0.5}, {0, 4}, {30, 1}}) {
      const UnitCosts costs{1, 1.25, 0.75, 0, hop};
      const StepOracle planned = delay_aware_step(shape, costs);
      EXPECT_LE(planned.time(), step_of("zb-h1", shape.stages, shape.micro_batches, costs).time());
      EXPECT_LE(planned.most_held(), shape.stages);
    }
  }
}

// CrossPipe (arXiv 2507.00217), table 5, has the seconds that real GPUs took for a micro-batch. The
// delays are in forward passes.
TEST(DelayAware, GainsOnOneFOneBAboutAsCrossPipeMeasured) {
  struct Row {
    PipelineTimes::Hop hop;
    double one_f_one_b;
    double cross_ud;
  };
  for (const auto& [hop, one_f_one_b, cross_ud] :
       {Row{{0, 0}, 0.151, 0.137}, Row{{0.25, 0.25}, 0.168, 0.142}, Row{{0.25, 2}, 0.241, 0.177},
        Row{{2, 0.25}, 0.242, 0.153}, Row{{2, 2}, 0.321, 0.196}}) {
    const UnitCosts costs{.middle = hop};
    EXPECT_NEAR(delay_aware_step({8, 1, 16}, costs).time() / step_of("1f1b", 8, 16, costs).time(),
                cross_ud / one_f_one_b, 0.12)
        << hop.latency << ' ' << hop.transfer;
  }
}

}  // namespace
}  // namespace sennit::training
