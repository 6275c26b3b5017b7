#pragma once

#include "scenario/job_readers.h"
#include "training/grid.h"

namespace sennit::scenario {

inline constexpr auto kCrossings = words({"data", "pipeline"});
inline constexpr Key kAcrossSitesKey = Key{"across_sites", Key::Choice{kCrossings},
                                           "The kind of parallelism that crosses between sites."}
                                           .or_word("auto")
                                           .by_default("`data` if `dp` divides among them");

/// Reorders the job's GPUs, so that one kind of parallelism crosses between sites.
void read_crossing(Section& job, const JobContext& context, const training::ParallelGrid& grid);

}  // namespace sennit::scenario
