#pragma once

#include <vector>

#include "sim/packet/regions.h"

namespace sennit::sim::packet {

/// Paused queues in a circle, each held up by the next. Empty if there is none.
std::vector<PausedQueue> find_pause_cycle(const Regions& regions);

}  // namespace sennit::sim::packet
