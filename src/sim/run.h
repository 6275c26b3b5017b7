#pragma once

#include <functional>

#include "sim/exec/rank_runner.h"
#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::sim {

struct Progress {
  Duration time{};
  double fraction = 0;  // Of the payload, or of the time limit if that is further on.
};

inline constexpr int kMaxThreads = 256;

/// More than this seldom helps, and would crowd a shared machine.
inline constexpr int kMaxThreadsUnasked = 16;

/// For a user who names no number.
int usual_threads();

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

/// How a rank's runner must work to give what a run asks for.
RankRunner::Manner manner_for(const Simulation& simulation, const RunOptions& options, int job,
                              workload::Rank rank);

Result run(const Simulation& simulation, const RunOptions& options = {});

}  // namespace sennit::sim
