#pragma once

#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::sim {

/// If the job trains or serves a model, reads its figures off the result's critical path.
void explain_model(const Simulation& simulation, int index, JobResult& result);

}  // namespace sennit::sim
