#pragma once

#include "sim/simulation.h"
#include "workload/cluster.h"

// A trial runs one way of doing a job, so that `auto` can choose among several. It always takes the
// flow engine, which makes the choice the same whichever engine then runs the scenario.
namespace sennit::sim {

/// Returns the job alone and from time 0 on the simulation's fabric, with no fault.
Simulation trial_of(Simulation simulation, Job job);

/// Returns the time of such a job, or Duration::max() if it does not end within the time limit.
Duration time_of_trial(const Simulation& trial);

/// Lets the library try algorithms on the fabric, where that is affordable. `job` is the job's
/// number, since the jobs before it have had their trials.
void allow_trials(const Simulation& simulation, const Placement& placement, int job,
                  int traffic_class, workload::Cluster& cluster);

}  // namespace sennit::sim
