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

/// Returns the time of a training job if each message and collective took what it does on an idle
/// fabric. It runs one rank of each stage, so its cost does not grow with the replicas.
Duration time_on_idle_fabric(const Simulation& simulation, int job);

}  // namespace sennit::sim
