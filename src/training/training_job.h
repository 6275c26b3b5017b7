#pragma once

#include "training/stage_plan.h"

namespace sennit::training {

/// A job of several training steps. Each begins by gathering parameters and ends with the
/// optimizer, so the first step is like any other.
class TrainingJob final : public Workload, PassSequence {
 public:
  /// Throws as LoweringCache::lower does, if the setup's algorithm cannot run.
  TrainingJob(TrainingSetup setup, Cluster cluster);
  TrainingJob(const TrainingJob&) = delete;
  TrainingJob& operator=(const TrainingJob&) = delete;

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] bool needs_critical_path() const override { return true; }
  [[nodiscard]] std::optional<double> rough_bytes() const override;
  [[nodiscard]] double rough_pairs() const override;

  [[nodiscard]] const TrainingSetup& setup() const { return setup_; }
  /// Those of its gradients and parameters.
  [[nodiscard]] std::vector<std::string> algorithms() const { return context_.algorithms(); }
  /// About how many transfers its collectives put on the fabric.
  [[nodiscard]] double rough_messages() const { return sum(&Pass::messages); }

  struct Busiest {
    Rank rank = 0;
    Duration compute{};  // In one step.
  };
  [[nodiscard]] Busiest busiest() const;
  /// Returns a field of Pass that holds seconds, for one step of the average rank.
  [[nodiscard]] Duration mean(double Pass::*seconds) const {
    return scale(1s, sum(seconds) / setup_.grid.ranks() / setup_.steps);
  }

 private:
  [[nodiscard]] ScheduledPass pass_at(int stage, std::int64_t index) const override;
  /// Sums one field of Pass over all ranks and steps.
  [[nodiscard]] double sum(double Pass::*figure) const;

  TrainingSetup setup_;
  PassContext context_;
  std::vector<StagePlan> stages_;
};

}  // namespace sennit::training
