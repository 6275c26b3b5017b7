#pragma once

#include <array>
#include <span>

#include "scenario/figures.h"
#include "study/calibration/measured_run.h"

namespace sennit::study {

/// A figure that measured steps can determine.
struct Candidate {
  std::string_view name;
  double deviation;  // Of its logarithm, roughly as among the presets.
  std::string_view needs;

  [[nodiscard]] const scenario::Figure<training::Software>& figure() const;
};

inline constexpr auto kCandidates = std::to_array<Candidate>({
    {"speed", 0.12, "any run"},
    {"attention_speed", 0.3, "runs with a short sequence and with a long one"},
    {"elementwise_speed", 0.3, "runs of a narrow model and of a wide one"},
    {"loss_speed", 0.7, "a run of a small model with a large vocabulary"},
    {"expert_speed", 0.2, "runs with experts of different sizes"},
    {"cast_speed", 0.45, "runs in BF16 and in FP8"},
    {"optimizer_speed", 0.4, "a run of a large model with one micro-batch a step"},
    {"launch", 0.4, "a run whose micro-batches are so small that the host sets the pace"},
    {"call", 0.7, "runs with small micro-batches, with tensor parallelism and without"},
    {"routing", 0.4, "a run with experts and small micro-batches"},
    {"step_overhead", 0.8, "a run whose step takes a fraction of a second"},
    {"fabric_speed", 0.55, "a run that waits for large collectives between nodes"},
    {"fabric_call", 1.2, "a run that waits for many small collectives between nodes"},
    {"interference", 0.6, "a run whose collectives overlap much of its compute"},
});

/// Gives `software` another stack's kernels, host and traffic. Its layout and its memory stay.
void borrow_speed(training::Software& software, const training::Software& other);

/// Finds the likeliest figures of a stack, given some of its runs and a stack to start from.
class StepFit {
 public:
  /// How far each candidate is from its start, in deviations.
  using Moves = std::array<double, kCandidates.size()>;
  using Chosen = std::vector<std::size_t>;  // Indices of candidates.

  StepFit(std::span<MeasuredRun> runs, training::Software start)
      : runs_(runs), start_(std::move(start)) {}

  /// Returns how unlikely the runs are under the start, once its main figures have moved to suit
  /// them. It is infinite if one of them would not fit in memory.
  [[nodiscard]] double surprise() const;
  /// Returns the likeliest moves of the `free` candidates, of which `speed` is the first. The
  /// others stay at their start.
  [[nodiscard]] Moves likeliest(const Chosen& free) const;
  /// Returns the candidates that the runs say most about near `moves`: `speed`, and at most one for
  /// each further run.
  [[nodiscard]] Chosen determined(const Moves& moves) const;
  /// Returns the sum of squares, in logarithms of a step, that the start did not foresee: what the
  /// runs still miss by, and how far figures other than `speed` had to move.
  [[nodiscard]] double unforeseen(const Moves& moves) const;
  /// Returns each run's step in seconds, and corrects the estimates that the fit works with.
  std::vector<double> simulate(const Moves& moves);

  [[nodiscard]] training::Software moved(training::Software software, const Moves& moves) const;

 private:
  [[nodiscard]] training::TrainingSetup variant(const MeasuredRun& run, const Moves& moves) const;
  /// Returns each run's error, in deviations.
  [[nodiscard]] std::vector<double> misses(const Moves& moves) const;
  [[nodiscard]] double cost(const Moves& moves) const;

  std::span<MeasuredRun> runs_;
  training::Software start_;
};

}  // namespace sennit::study
