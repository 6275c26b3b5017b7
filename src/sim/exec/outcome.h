#pragma once

#include <functional>
#include <vector>

#include "sim/exec/run_stats.h"
#include "sim/exec/stall_cause.h"
#include "sim/result.h"

namespace sennit::sim {

/// An engine calls this often, with the time reached and the payload delivered across the fabric.
using ProgressSink = std::function<void(Instant now, double fabric_bytes)>;

/// What an engine hands back, for summarize() to finish.
struct Outcome {
  Result result;  // Its status and time, and what only the engine knows of its links.
  RunStats stats;
  std::vector<int> busy_ranks;  // For each job, how many ranks had anything to do.
  StallCauses stall_causes;     // Only a run that ended early has any.
};

}  // namespace sennit::sim
