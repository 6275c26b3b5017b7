#pragma once

#include "sim/simulation.h"

// A trial runs one way of doing a job, so that `auto` can choose among several. It always takes the
// flow engine, which makes the choice the same whichever engine then runs the scenario.
namespace sennit::sim {

/// Returns the job alone and from time 0 on the simulation's fabric, with no fault.
Simulation trial_of(Simulation simulation, Job job);

/// Returns the time of such a job, or Duration::max() if it does not end within the time limit.
Duration time_of_trial(const Simulation& trial);

}  // namespace sennit::sim
