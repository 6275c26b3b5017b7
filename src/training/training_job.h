#pragma once

#include <deque>
#include <memory>

#include "training/stage_plan.h"

namespace sennit::training {

/// A job of several training steps. Each begins by gathering parameters and ends with the
/// optimizer, so the first step is like any other.
class TrainingJob final : public Workload, public workload::Outlined, PassSequence {
 public:
  /// Throws as LoweringCache::lower does, if the setup's algorithm cannot run.
  TrainingJob(TrainingSetup setup, Cluster cluster);
  /// A variant of another job, with the same layout and placement. It reuses that job's collectives
  /// and may add to them, so neither may be in use on another thread meanwhile.
  TrainingJob(TrainingSetup setup, const TrainingJob& original);
  TrainingJob(const TrainingJob&) = delete;
  TrainingJob& operator=(const TrainingJob&) = delete;

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  /// The program of a rank that has the busiest experts of every layer, and so sets its stage's
  /// pace.
  [[nodiscard]] std::unique_ptr<Program> pacing_program(Rank rank) const;
  [[nodiscard]] bool needs_critical_path() const override { return true; }
  [[nodiscard]] std::optional<double> rough_bytes() const override;
  [[nodiscard]] double rough_pairs() const override;
  /// DiLoCo's steps differ, and its exchanges outlast them.
  [[nodiscard]] int alike_steps() const override { return setup_.diloco ? 0 : setup_.steps; }
  void outline(workload::Outline& outline) const override;

  [[nodiscard]] const TrainingSetup& setup() const { return setup_; }
  /// Those of its gradients and parameters.
  [[nodiscard]] std::vector<std::string> algorithms() const { return planner_->algorithms(); }
  /// About how many transfers its collectives put on the fabric.
  [[nodiscard]] double rough_messages() const { return sum(&Pass::messages); }

  struct Busiest {
    Rank rank = 0;
    Duration compute{};  // In one step, with the busiest experts of every layer.
  };
  [[nodiscard]] Busiest busiest() const;
  /// Returns a field of Pass that holds seconds, for one step of the average rank.
  [[nodiscard]] Duration mean(double Pass::*seconds) const;
  /// Returns what each stage's passes take, on an idle fabric.
  [[nodiscard]] std::vector<PipelineTimes::Stage> stage_times() const;

 private:
  TrainingJob(std::shared_ptr<CollectivePlanner> planner, TrainingSetup&& setup);

  [[nodiscard]] ScheduledPass pass_at(int stage, std::int64_t index) const override;
  [[nodiscard]] std::int64_t passes_in_step(int stage) const override {
    return stages_[stage].length();
  }
  /// Sums one field of Pass over a stage's mean step in a long run.
  [[nodiscard]] double mean_of(const StagePlan& stage, double Pass::*figure) const;
  /// Sums one field of Pass over all ranks and steps.
  [[nodiscard]] double sum(double Pass::*figure) const;

  TrainingSetup setup_;
  std::shared_ptr<CollectivePlanner> planner_;
  std::deque<StagePlan> stages_;
};

}  // namespace sennit::training
