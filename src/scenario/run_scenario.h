#pragma once

#include "scenario/scenario.h"
#include "sim/run.h"

namespace sennit::scenario {

/// Runs a scenario on its own. If engine = "auto" chose flows and they turn out not to answer it,
/// it runs again on packets, provided that those fit in memory.
sim::Result run(const Scenario& scenario, const sim::RunOptions& options = {});

}  // namespace sennit::scenario
