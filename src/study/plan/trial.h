#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scenario/document.h"
#include "study/point.h"
#include "study/workers.h"

// The runs of a planner. Each is the user's scenario with some keys changed.
namespace sennit::study {

inline constexpr double kUnknownTime = std::numeric_limits<double>::infinity();
inline constexpr int kMaxPlanRuns = 1'000'000;

/// Sets a dotted key, in which list items are numbered, or removes it if there is no value.
struct Edit {
  std::string key;
  std::optional<Value> value;
};

scenario::Document edited(scenario::Document document, std::span<const Edit> edits);

/// Null if the document lacks the key.
const Value* value_at(const Value& root, std::string_view key);

enum class Condition : std::uint8_t { kTidy, kScattered, kFaults };

inline constexpr auto kConditionNames =
    std::to_array<std::string_view>({"tidy", "scattered", "faults"});

struct TrialRequest {
  std::vector<Edit> edits;
  Condition condition = Condition::kTidy;
  /// If this training job's step takes longer than `time_to_beat` even on a free fabric, the run is
  /// not simulated.
  int job = 0;
  double time_to_beat = kUnknownTime;
};

struct Trial {
  static constexpr std::string_view kPruned = "pruned";  // A status.

  Point point;
  Value scenario;  // With every default filled in.

  /// One of a job's figures, as "training.mfu".
  [[nodiscard]] std::optional<double> figure(int job, std::string_view name) const;
  /// A training job's mean step, or another job's whole time. It is kUnknownTime if the run did not
  /// finish.
  [[nodiscard]] double step_s(int job) const;
  /// Why it cannot be ranked, as reasons_against() gives it.
  [[nodiscard]] std::vector<std::string> ruled_out() const;
};

struct PlanProgress {
  int runs = 0;
  int max_runs = 0;
  double best_step_s = kUnknownTime;
};

/// How a planner runs. The answer does not depend on the threads or the ranks.
struct PlanOptions {
  int threads = 1;
  Ranks* ranks = nullptr;
  /// Called often. If it returns false, the search stops and gives the best so far.
  std::function<bool(const PlanProgress&)> go_on;
};

/// Runs a planner's trials on all cores and ranks, and keeps its progress.
class TrialRunner {
 public:
  TrialRunner(const scenario::Document& document, const PlanOptions& options, int max_runs);

  /// Gives `keep` the trials in the order of their requests, without those that were abandoned.
  void run(std::span<const TrialRequest> requests,
           const std::function<void(std::size_t request, Trial)>& keep);

  /// Reports progress, and returns false once the user has asked to stop.
  bool go_on();

  /// Lets the other ranks return from serve_trials().
  void finish() { workers_.dismiss(); }

  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }
  [[nodiscard]] int runs() const { return progress_.runs; }
  [[nodiscard]] int runs_left() const { return progress_.max_runs - progress_.runs; }
  void note_best(double step_s) { progress_.best_step_s = step_s; }

 private:
  const PlanOptions& options_;
  Workers workers_;
  PlanProgress progress_;
  bool is_interrupted_ = false;
};

/// Runs the trials that a planner on rank 0 sends. Every other rank calls it.
void serve_trials(const scenario::Document& document, Ranks& ranks, int cores);

}  // namespace sennit::study
