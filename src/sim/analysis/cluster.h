#pragma once

#include "sim/simulation.h"
#include "workload/cluster.h"

namespace sennit::sim {

/// What a collective library would know of a job placed so.
workload::Cluster cluster_of(const Simulation& simulation, const Placement& placement,
                             const Registry& registry);

/// Lets the library try algorithms on the fabric, where that is affordable. `job` is the job's
/// number, since the jobs before it have had their trials.
void allow_trials(const Simulation& simulation, const Placement& placement, int job,
                  int traffic_class, workload::Cluster& cluster);

}  // namespace sennit::sim
