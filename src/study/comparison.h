#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "study/batch.h"
#include "study/bill.h"
#include "study/common_engine.h"
#include "study/grid.h"
#include "study/ruled_out.h"

namespace sennit::study {

inline constexpr int kMaxDesigns = 32;

struct Design {
  std::string name;
  std::string refusal;  // If it has one, the members below mean nothing, but for `ruled_out`.
  scenario::Scenario scenario;
  Bill bill;
  sim::Result result;
  Faults faults;
  bool has_own_fault = false;
  /// The design that differs from it only by lacking its own faults, if there is one.
  std::optional<int> without_fault;
  std::vector<std::string> ruled_out;

  [[nodiscard]] bool is_refused() const { return !refusal.empty(); }
  [[nodiscard]] bool is_complete() const {
    return !is_refused() && result.status == sim::Status::kComplete;
  }
  /// Whether it can be ranked among those with the same faults.
  [[nodiscard]] bool is_acceptable() const { return ruled_out.size() == (has_own_fault ? 1U : 0U); }
};

struct Difference {
  std::string key;
  std::vector<std::optional<std::string>> values;  // By design. Absent where it does not apply.
  /// Set if no design states the key, so that the difference follows from another key, as a
  /// transport's defaults do.
  bool is_implied = false;
};

/// Which design does the same work for the least money, GPUs and electricity included.
struct Verdict {
  /// A change of one price, for all designs, that would make `rival` cost the same as the cheapest.
  struct Reversal {
    std::string key;
    double factor = 1;
    int rival = 0;
  };

  std::string work;                        // What the costs are for: "run" or "billion tokens".
  std::vector<std::optional<double>> usd;  // By design. Absent if it is not ranked here.
  std::vector<int> ranking;                // The cheapest first.
  int cheapest = 0;
  std::vector<Reversal> reversals;  // The smallest change first.
};

/// Designs that run under the same faults, and so can be set against each other.
struct Contest {
  std::vector<int> designs;
  std::optional<Verdict> verdict;  // Absent unless two or more acceptable ones do the same work.
};

struct Comparison {
  std::vector<Design> designs;
  CommonEngine engine;
  std::vector<Difference> differences;
  std::vector<std::filesystem::path> inputs;
  Contest contest;                    // Among the designs with no fault of their own.
  std::vector<Contest> under_faults;  // One for each other set of faults.
};

/// How much longer a design takes for its own faults: 0.1 is a tenth. Absent unless both it and the
/// design without them finished.
std::optional<double> slowdown_of(const Comparison& comparison, const Design& design);

/// Reads every file at every point of the grid, and simulates nothing. Throws an InputError if a
/// file cannot be loaded at any point, or if every design is refused.
Comparison prepare_comparison(std::span<const std::string> files, const Grid& grid,
                              bool allow_plugins = false);

/// Fills in the results and the verdicts.
void run_comparison(Comparison& comparison, const BatchOptions& options);

}  // namespace sennit::study
