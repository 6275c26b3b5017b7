#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/error.h"
#include "sim/run.h"

namespace sennit::study {

/// How a study runs. None of these options changes its outcome.
struct BatchOptions {
  int threads = 1;
  /// Called often, and never concurrently. A run in progress adds its finished fraction to `done`.
  std::function<void(double done, std::int64_t total)> on_progress;
  bool keep_samples = false;
};

using RefusalHandler = std::function<void(int run, const InputError& error)>;

/// The results, in order. With `on_refusal`, which any thread may call, a run that throws an
/// InputError leaves an empty result, and the others go on.
std::vector<sim::Result> run_all(std::span<const sim::Simulation> simulations,
                                 const BatchOptions& options,
                                 const RefusalHandler& on_refusal = {});

}  // namespace sennit::study
