#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include <gtest/gtest.h>

#include "training/schedule.h"

namespace sennit::training {

/// What each chunk's passes take, and what a message to the next stage does.
struct UnitCosts {
  double forward = 1;
  double input = 1;
  double weight = 1;
  double delay = 0;
  PipelineTimes::Hop middle{};  // This is added between the two halves of the stages.
};

/// Times a schedule by its dependencies alone, and fails the test if a pass is missing, doubled or
/// misplaced, or never starts.
class StepOracle {
 public:
  StepOracle(const PipelineSchedule& schedule, const PipelineShape& shape, const UnitCosts& costs)
      : schedule_(schedule), shape_(shape), costs_(costs), stages_(shape.stages) {
    for (int stage = 0; stage < shape.stages; ++stage) {
      stages_[stage].order = schedule.order(shape, stage);
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int stage = 0; stage < shape.stages; ++stage) {
        while (advance(stage)) has_moved = true;
      }
    }
    EXPECT_EQ(std::ssize(ends_), 3 * shape.chunks() * shape.micro_batches);
  }

  [[nodiscard]] double time() const { return std::ranges::max(stages_, {}, &Stage::clock).clock; }
  /// The longest time from a stage's first pass to the end of its last.
  [[nodiscard]] double longest_stage() const {
    const auto span = [](const Stage& stage) { return stage.clock - stage.start; };
    return span(std::ranges::max(stages_, {}, span));
  }
  /// The most passes of chunks whose activations a stage holds at once.
  [[nodiscard]] int most_held() const { return std::ranges::max(stages_, {}, &Stage::peak).peak; }

 private:
  struct Stage {
    std::shared_ptr<const StageOrder> order;
    std::int64_t next = 0;
    double start = 0;
    double clock = 0;
    int held = 0;
    int peak = 0;
  };

  /// Returns when a task's inputs are there, if they have been made.
  [[nodiscard]] std::optional<double> ready(const Task& task) const {
    using enum PassKind;
    const auto after = [&](PassKind kind, int chunk) {
      const auto end = ends_.find({kind, chunk, task.micro_batch});
      return end == ends_.end() ? std::nullopt : std::optional(end->second);
    };
    const int in_model = task.chunk % shape_.chunks();
    if (task.kind == kWeightGradient) return after(kInputGradient, task.chunk);
    if (task.kind == kForward) return in_model == 0 ? 0 : after(kForward, task.chunk - 1);
    if (!after(kForward, task.chunk)) return std::nullopt;
    return in_model == shape_.chunks() - 1 ? 0 : after(kInputGradient, task.chunk + 1);
  }

  /// Records when the result of a task reaches the chunk that is `step` away.
  void record(PassKind kind, const Task& task, int stage, int step) {
    double time = stages_[stage].clock;
    const int in_model = task.chunk % shape_.chunks() + step;
    const bool has_peer = in_model >= 0 && in_model < shape_.chunks();
    const int peer = has_peer ? schedule_.stage_of(shape_, task.chunk + step) : stage;
    if ((2 * stage < shape_.stages) != (2 * peer < shape_.stages)) {
      double& link_free = links_[{stage, peer}];
      link_free = std::max(link_free, time) + costs_.middle.transfer;
      time = link_free + costs_.middle.latency;
    }
    if (peer != stage) time += costs_.delay;
    EXPECT_TRUE(ends_.try_emplace({kind, task.chunk, task.micro_batch}, time).second);
  }

  bool advance(int stage) {
    using enum PassKind;
    Stage& own = stages_[stage];
    if (own.next == own.order->length()) return false;
    const Slot slot = own.order->at(own.next);
    std::vector<Task> tasks{slot.task};
    if (slot.beside) tasks.push_back(*slot.beside);
    if (!std::ranges::all_of(tasks, [&](auto& task) { return ready(task).has_value(); })) {
      return false;
    }
    for (const Task& task : tasks) {
      EXPECT_EQ(schedule_.stage_of(shape_, task.chunk), stage);
      if (task.kind != kWeightGradient) own.clock = std::max(own.clock, *ready(task));
    }
    if (own.next++ == 0) own.start = own.clock;
    for (const Task& task : tasks) own.clock += cost_of(task.kind);
    for (const Task& task : tasks) finish(task, stage);
    return true;
  }

  [[nodiscard]] double cost_of(PassKind kind) const {
    if (kind == PassKind::kForward) return costs_.forward;
    if (kind == PassKind::kBackward) return costs_.input + costs_.weight;
    return kind == PassKind::kInputGradient ? costs_.input : costs_.weight;
  }

  void finish(const Task& task, int stage) {
    using enum PassKind;
    Stage& own = stages_[stage];
    if (task.kind == kForward) {
      own.peak = std::max(own.peak, ++own.held);
      return record(kForward, task, stage, 1);
    }
    if (task.kind != kWeightGradient) record(kInputGradient, task, stage, -1);
    if (task.kind == kInputGradient) return;
    --own.held;
    record(kWeightGradient, task, stage, 0);
  }

  const PipelineSchedule& schedule_;
  PipelineShape shape_;
  UnitCosts costs_;
  std::vector<Stage> stages_;
  std::map<std::tuple<PassKind, int, int>, double> ends_;
  std::map<std::pair<int, int>, double> links_;  // When each is free.
};

}  // namespace sennit::training
