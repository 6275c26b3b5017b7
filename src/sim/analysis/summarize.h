#pragma once

#include <span>

#include "sim/analysis/ideal.h"
#include "sim/exec/outcome.h"

namespace sennit::sim {

/// Completes an engine's outcome with all that does not depend on the engine.
Result summarize(const Simulation& simulation, std::span<const Ideal> ideals, Outcome outcome);

}  // namespace sennit::sim
