#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sim/simulation.h"

namespace sennit::cli {

using RankChoice = std::function<bool(int job, workload::Rank rank)>;

/// Reads --timeline-ranks. Without it, this picks a few of each job's ranks that have work, evenly
/// spread.
RankChoice choose_ranks(const sim::Simulation& simulation, const std::optional<std::string>& list);

}  // namespace sennit::cli
