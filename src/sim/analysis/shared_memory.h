#pragma once

#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::sim {

/// Sets each model's `total_memory`, from the models that its GPUs hold at the same time as it.
/// Warns of a job that would fit only alone.
void add_up_memory(const Simulation& simulation, Result& result);

}  // namespace sennit::sim
