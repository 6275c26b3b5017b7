#pragma once

#include "scenario/job_readers.h"
#include "training/grid.h"

namespace sennit::scenario {

/// Reorders the job's GPUs, so that one kind of parallelism crosses between sites.
void read_crossing(Section& job, const JobSetting& setting, const training::Grid& grid);

}  // namespace sennit::scenario
