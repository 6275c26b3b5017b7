#pragma once

#include "sim/packet/regions.h"

namespace sennit::sim::packet {

/// For a run that ended early, at `result.time`: says what waits for what, causes first, and
/// records the open flows.
void diagnose(const Regions& regions, RunStats& stats, Result& result);

}  // namespace sennit::sim::packet
