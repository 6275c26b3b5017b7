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

namespace sennit::study {

inline constexpr int kMaxDesigns = 32;

struct Design {
  std::string name;
  scenario::Scenario scenario;
  Bill bill;
  sim::Result result;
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
  std::vector<std::optional<double>> usd;  // By design. Absent if it did not finish.
  std::vector<int> ranking;                // Of those that finish, the cheapest first.
  int cheapest = 0;
  std::vector<Reversal> reversals;  // The smallest change first.
};

struct Comparison {
  std::vector<Design> designs;
  CommonEngine engine;
  std::vector<Difference> differences;
  std::optional<Verdict> verdict;  // Absent unless two or more finish the same work.
};

/// Reads every file at every point of the grid, and simulates nothing.
Comparison prepare_comparison(std::span<const std::string> files, const Grid& grid,
                              bool allow_plugins = false);

/// Fills in the results and the verdict.
void run_comparison(Comparison& comparison, const BatchOptions& options);

}  // namespace sennit::study
