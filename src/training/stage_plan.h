#pragma once

#include "training/costs.h"
#include "training/pass_writer.h"
#include "training/schedule.h"

namespace sennit::training {

/// What one pipeline stage does in a step.
class StagePlan {
 public:
  StagePlan(const TrainingSetup& setup, Catalogue& catalogue, int stage);

  [[nodiscard]] std::int64_t length() const { return schedule_->length() + 2; }
  [[nodiscard]] Timetable::Turn turn(std::int64_t index) const;

  /// One of a pass's figures, summed over a step.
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

  std::unique_ptr<const Schedule> schedule_;
  int micro_batches_;
  Pass opening_;
  std::vector<Chunk> chunks_;
  Pass closing_;
};

}  // namespace sennit::training
