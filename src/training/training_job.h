#pragma once

#include "training/stage_plan.h"

namespace sennit::training {

/// Steps of training. Each begins by gathering parameters and ends with the optimizer, so the first
/// is like any other.
class TrainingJob final : public Workload, Timetable {
 public:
  /// Throws as RecipeCache::recipe does, if the setup's algorithm cannot run.
  TrainingJob(TrainingSetup setup, Cluster cluster);
  TrainingJob(const TrainingJob&) = delete;
  TrainingJob& operator=(const TrainingJob&) = delete;

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] bool needs_critical_path() const override { return true; }
  [[nodiscard]] std::optional<double> rough_bytes() const override;
  [[nodiscard]] double rough_pairs() const override;

  [[nodiscard]] const TrainingSetup& setup() const { return setup_; }
  /// About how many transfers its collectives put on the fabric.
  [[nodiscard]] double rough_messages() const { return sum(&Pass::messages); }

  struct Busiest {
    Rank rank = 0;
    Duration compute{};  // In one step.
  };
  [[nodiscard]] Busiest busiest() const;

 private:
  [[nodiscard]] Turn turn(int stage, std::int64_t index) const override;
  /// Over all ranks and steps.
  [[nodiscard]] double sum(double Pass::*figure) const;

  TrainingSetup setup_;
  Catalogue catalogue_;
  std::vector<StagePlan> stages_;
};

}  // namespace sennit::training
