#pragma once

#include "scenario/job_readers.h"
#include "training/setup.h"

namespace sennit::scenario {

Key diloco_key();

/// Reads `[job.diloco]`, and divides the setup's grid into an island for each site.
void read_diloco(Section& job, const JobContext& context, training::TrainingSetup& setup);

}  // namespace sennit::scenario
