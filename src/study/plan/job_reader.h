#pragma once

#include <optional>
#include <span>

#include "scenario/read_training.h"
#include "scenario/scenario.h"
#include "study/plan/trial.h"

namespace sennit::study {

/// Reads variants of one training job, without the cost of reading its scenario again or of
/// planning its collectives.
class TrainingReader {
 public:
  /// Throws an InputError if the rest of the scenario is bad. The job's layout may be incomplete.
  TrainingReader(const scenario::Document& document, int job);
  TrainingReader(const TrainingReader&) = delete;
  TrainingReader& operator=(const TrainingReader&) = delete;

  /// The job's table as it is written, for reading single keys.
  [[nodiscard]] scenario::Section& stated() { return *stated_; }
  [[nodiscard]] const scenario::JobContext& context() const { return *context_; }
  [[nodiscard]] const Registry& registry() const { return registry_; }
  [[nodiscard]] const scenario::Engines& engines() const { return surroundings_.engines; }

  /// The edits' keys are the job's own, as "tp". Throws the InputError that a run would.
  [[nodiscard]] training::TrainingSetup read(std::span<const Edit> edits) const;

 private:
  scenario::Section section_of(const Value& job, Value& resolved,
                               scenario::Findings& findings) const;

  int job_;
  Value table_;
  Registry registry_;
  scenario::Scenario surroundings_;  // With a stand-in for the job.
  Value resolved_;
  scenario::Findings findings_;
  std::optional<scenario::Section> stated_;
  std::optional<training::Software> software_;
  std::optional<sim::Placement> placement_;
  std::optional<scenario::JobContext> context_;
};

}  // namespace sennit::study
