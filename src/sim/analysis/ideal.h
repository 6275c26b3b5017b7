#pragma once

#include <functional>
#include <optional>

#include "sim/simulation.h"

namespace sennit::sim {

/// A job alone on a healthy fabric that never queues.
struct Ideal {
  /// The larger of its longest chain of dependent messages, and what its busiest NIC needs. Absent
  /// if even so it deadlocks, or goes far past the time limit.
  std::optional<Duration> time;
  std::int64_t flows = 0;
  double fabric_bytes = 0;
};

/// `keep_alive` is called now and then, and may throw.
Ideal ideal_of(const Simulation& simulation, const Job& job,
               const std::function<void()>& keep_alive = {});

}  // namespace sennit::sim
