#pragma once

#include <optional>
#include <vector>

#include "sim/exec/flow_times.h"
#include "sim/sla.h"

namespace sennit::sim {

/// What a job did.
struct Performance {
  std::optional<Duration> time;
  double bytes = 0;
  std::int64_t flows = 0;
  FlowTimes& flow_times;  // Only finished flows count. Checking reorders them.
};

std::vector<SlaCheck> check(const Sla& sla, const Performance& job);

/// The time within which `share` of `flows` flows finished, by nearest rank. Absent if too few did.
std::optional<Duration> time_for_share(FlowTimes& times, std::int64_t flows, double share);

}  // namespace sennit::sim
