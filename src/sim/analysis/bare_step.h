#pragma once

#include "training/training_job.h"
#include "workload/label.h"

namespace sennit::sim {

/// The seconds of a mean step, by purpose, if the fabric took no time. No fabric can do better, so
/// this much of a step is not the fabric's doing, wherever the critical path happens to run.
workload::ByPurpose<double> bare_step(const training::TrainingJob& job);

}  // namespace sennit::sim
