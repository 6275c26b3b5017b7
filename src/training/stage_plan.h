#pragma once

#include "training/costs.h"
#include "training/pass_writer.h"
#include "training/schedule.h"

namespace sennit::training {

/// What one pipeline stage does in a step.
class StagePlan {
 public:
  StagePlan(const TrainingSetup& setup, CollectivePlanner& planner, int stage);
  StagePlan(const StagePlan&) = delete;
  StagePlan& operator=(const StagePlan&) = delete;

  [[nodiscard]] std::int64_t length() const { return schedule_->length() + 2; }
  [[nodiscard]] ScheduledPass pass_at(std::int64_t index) const;

  /// Sums one field of Pass over all the passes of a step.
  [[nodiscard]] double sum(double Pass::*figure) const;

 private:
  /// Parameters arrive during the first micro-batch's forward pass, and gradients leave during the
  /// last one's backward pass.
  struct Chunk {
    Pass first_forward;
    Pass forward;
    Pass backward;
    Pass last_backward;
  };

  PassContext context_;
  std::unique_ptr<const PipelineSchedule> schedule_;
  int micro_batches_;
  Pass prologue_;
  std::vector<Chunk> chunks_;
  Pass epilogue_;
};

}  // namespace sennit::training
