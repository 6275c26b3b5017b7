#pragma once

#include "sim/simulation.h"
#include "workload/library.h"

namespace sennit::sim {

/// What a collective library would know of a job placed so.
workload::Cluster cluster_of(const Simulation& simulation, const Placement& placement);

}  // namespace sennit::sim
