#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "study/plan/fabric_space.h"

namespace sennit::study {

struct FabricQuestion {
  double within = 0.02;
  std::optional<std::string> job;       // Without it, every job must be within the tolerance.
  std::vector<std::string> freed;       // As open_keys() takes them.
  std::vector<std::string> conditions;  // Lists of kConditionNames. Empty means all.
  std::optional<int> runs;  // If it is given, the search goes on until they are used up.
};

/// A design, and what the runs so far say of it.
struct JudgedFabric {
  struct Run {
    std::vector<double> steps_s;  // Of the jobs that count, with the one that is shown first.
    std::string problem;          // Why it cannot be ranked, if it cannot.
  };

  FabricDesign design;
  std::array<std::optional<Run>, kConditionNames.size()> runs;
  Value scenario;  // Of its tidy run.
  std::vector<std::string> warnings;

  [[nodiscard]] const std::optional<Run>& run(Condition condition) const {
    return runs[static_cast<std::size_t>(condition)];
  }
  /// Absent unless it has run in that condition, and can be ranked.
  [[nodiscard]] std::optional<double> step_s(Condition condition) const;
  [[nodiscard]] double usd() const { return std::round(design.bill.network_usd()); }
};

/// The search for the cheapest fabric whose step is near the best one in every condition.
struct FabricPlan {
  enum class Standing : std::uint8_t { kOpen, kWithin, kMisses };

  double within = 0;
  std::vector<Condition> conditions;  // Tidy is the first.
  OpenKeys keys;
  std::vector<int> jobs;  // Those that count.
  std::string job_name;   // Of the first.
  bool is_training = false;
  std::string engine;
  std::vector<std::string> warnings;

  std::vector<JudgedFabric> fabrics;  // The cheapest first.
  /// By condition, the least step of each job that counts. It is empty until a run finishes.
  std::array<std::vector<double>, kConditionNames.size()> best_steps_s;
  int runs = 0;
  bool is_out_of_runs = false;
  bool is_interrupted = false;

  [[nodiscard]] std::optional<double> best_step_s(Condition condition) const;
  /// How much longer than the best its worst job takes, where 0.1 is a tenth. It must have run.
  [[nodiscard]] double excess(const JudgedFabric& fabric, Condition condition) const;
  /// The most in any condition in which it has run.
  [[nodiscard]] double worst_excess(const JudgedFabric& fabric) const;
  /// Of the designs that miss, the one that does so by least. It is null if none misses.
  [[nodiscard]] const JudgedFabric* nearest_miss() const;
  [[nodiscard]] Standing standing(const JudgedFabric& fabric) const;
  /// Those within the tolerance: the cheapest first, and at one price the fastest.
  [[nodiscard]] std::vector<const JudgedFabric*> answers() const;
  /// How many designs are cheaper than the answer, and are not known to miss.
  /// A doubtful one has no more bisection bandwidth than one of its transport that missed.
  [[nodiscard]] int cheaper_untried(bool only_doubtful = false) const;
  /// Whether no other design that ran in this condition is as cheap and as fast, and better in one.
  [[nodiscard]] bool is_on_frontier(const JudgedFabric& fabric, Condition condition) const;
};

/// Throws an InputError if the scenario or the question is bad.
FabricPlan plan_fabric(const scenario::Document& document, const FabricQuestion& question,
                       const PlanOptions& options);

}  // namespace sennit::study
