#pragma once

#include <functional>

#include "workload/program.h"

namespace sennit::sim {

struct Progress {
  Duration time{};
  double fraction = 0;  // Of the payload, or of the time limit if that is further on.
};

/// How to run, as opposed to what: none of this changes an outcome.
struct RunOptions {
  int threads = 1;
  bool keep_flows = false;
  bool keep_samples = false;
  /// If set, every job keeps its critical path, and the spans of the ranks that this accepts.
  std::function<bool(int job, workload::Rank rank)> watch;
  /// Called often, on the caller's thread. It may throw, to abandon the run.
  std::function<void(const Progress&)> on_progress;
};

}  // namespace sennit::sim
