#pragma once

#include <vector>

#include "sim/packet/regions.h"

namespace sennit::sim::packet {

/// Paused queues in a cycle, each held up by the next. Empty if there is none.
std::vector<PausedQueue> find_pause_cycle(const Regions& regions);

/// If a run ended early, this names the ports of such a cycle, if there is one.
void report_deadlock(const Regions& regions, Result& result);

}  // namespace sennit::sim::packet
