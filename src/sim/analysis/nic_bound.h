#pragma once

#include <algorithm>

#include "sim/exec/exact_time.h"
#include "sim/simulation.h"

namespace sennit::sim {

/// How long a message occupies a GPU's NIC, headers included.
inline ExactTime nic_time(const Simulation& simulation, fabric::NodeId gpu, Bytes size) {
  return ExactTime(static_cast<double>(simulation.sizes().on_wire(size)) * 1e12 /
                   simulation.topology->nic_rate(gpu).bytes_per_second());
}

/// A lower bound on when one direction of a NIC is done with some messages.
class NicBound {
 public:
  /// A message that cannot start before `start`, and still needs `tail` after its last byte has
  /// passed. Starts must not decrease.
  void add(ExactTime start, ExactTime occupancy, ExactTime tail) {
    busy_until_ = std::max(busy_until_, start) + occupancy;
    min_tail_ = std::min(min_tail_, tail);
  }

  /// Adds all of `later`, whose own starts were 0.
  void add(ExactTime start, const NicBound& later) {
    if (!later.is_idle()) add(start, later.busy_until_, later.min_tail_);
  }

  [[nodiscard]] bool is_idle() const { return min_tail_ == ExactTime::max(); }
  [[nodiscard]] ExactTime busy_until() const { return busy_until_; }
  [[nodiscard]] ExactTime end() const { return is_idle() ? busy_until_ : busy_until_ + min_tail_; }

 private:
  ExactTime busy_until_{};
  ExactTime min_tail_ = ExactTime::max();
};

}  // namespace sennit::sim
