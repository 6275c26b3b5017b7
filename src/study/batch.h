#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/run.h"

namespace sennit::study {

/// How a study runs. None of these options changes its outcome.
struct BatchOptions {
  int threads = 1;
  /// Called often, and never concurrently. A run in progress adds its finished fraction to `done`.
  std::function<void(double done, std::int64_t total)> on_progress;
  bool keep_samples = false;
};

/// The results, in order.
std::vector<sim::Result> run_all(std::span<const sim::Simulation> simulations,
                                 const BatchOptions& options);

}  // namespace sennit::study
