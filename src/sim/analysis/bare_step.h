#pragma once

#include <vector>

#include "sim/result.h"
#include "sim/simulation.h"
#include "training/training_job.h"

namespace sennit::sim {

/// The critical path of a training job's steps if the fabric took no time. No fabric can do better,
/// so this much of a step is not the fabric's doing, wherever the real critical path runs.
/// `training` is the workload of job number `job`.
std::vector<Span> bare_critical_path(const Simulation& simulation, int job,
                                     const training::TrainingJob& training);

}  // namespace sennit::sim
