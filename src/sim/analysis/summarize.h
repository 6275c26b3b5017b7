#pragma once

#include <span>

#include "sim/analysis/ideal.h"
#include "sim/exec/run_stats.h"

namespace sennit::sim {

/// Fills in whatever a tally can tell. `result` already has its status and time, and `ranks` is how
/// many of each job's had anything to do.
void summarize(const Simulation& simulation, std::span<const Ideal> ideals,
               std::span<const int> ranks, RunStats stats, Result& result);

}  // namespace sennit::sim
