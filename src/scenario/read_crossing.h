#pragma once

#include <functional>

#include "scenario/job_readers.h"
#include "training/training_job.h"

namespace sennit::scenario {

inline constexpr auto kCrossings = words({"data", "pipeline"});
inline constexpr Key kAcrossSitesKey =
    Key{"across_sites", Key::Choice{kCrossings},
        "The kind of parallelism that crosses between sites."}
        .or_word("auto")
        .by_default(
            "`data`, unless `pipeline` is faster, alone fits, or has the `delay-aware` schedule");

/// The job's GPUs in each of its sites, in the order of their ranks.
using GpusBySite = std::vector<std::vector<fabric::NodeId>>;

GpusBySite gpus_by_site(const JobContext& context);

/// Makes the job on the placement as it is now.
using TrainingJobMaker =
    std::function<std::shared_ptr<const training::TrainingJob>(training::TrainingSetup)>;

/// Reorders the job's GPUs, so that one kind of parallelism crosses between sites, and notes which
/// in the setup.
void read_crossing(Section& job, const JobContext& context, training::TrainingSetup& setup,
                   const TrainingJobMaker& make);

}  // namespace sennit::scenario
