#pragma once

#include <vector>

#include "scenario/assumptions.h"
#include "study/batch.h"
#include "study/hazard.h"

namespace sennit::study {

struct FaultTrials {
  sim::Result healthy;
  std::vector<Hazard> hazards;  // None if the healthy job does not finish.
};

/// Starts every job later, and moves the time limit with them.
void delay_jobs(sim::Simulation& simulation, Duration delay);

/// Simulates job `job` healthy, and then under each kind of fault that has a rate.
FaultTrials try_faults(sim::Simulation simulation, int job, const scenario::Failures& failures,
                       const BatchOptions& options);

}  // namespace sennit::study
