#pragma once

#include "sim/exec/collective_flow_cache.h"
#include "sim/exec/outcome.h"
#include "sim/flow/effort.h"
#include "sim/fold/fold.h"
#include "sim/run_options.h"

namespace sennit::sim::flow {

/// Runs until the jobs are done, cannot go on, or are out of time.
Outcome run(const Simulation& simulation, const RunOptions& options,
            CollectiveFlowCache& flow_cache, const Fold& fold, const ProgressSink& progress,
            Effort effort = {});

}  // namespace sennit::sim::flow
