#pragma once

#include "sim/simulation.h"
#include "workload/cluster.h"

namespace sennit::sim {

bool has_full_bisection(const fabric::Topology& site);

/// What a collective library would know of a job placed so.
workload::Cluster cluster_of(const Simulation& simulation, const Placement& placement,
                             const Registry& registry);

}  // namespace sennit::sim
