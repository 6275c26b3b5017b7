#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "sim/simulation.h"

namespace sennit::sim {

/// A lower bound sums millions of times. Rounding each up would let a run beat the sum, so bounds
/// are kept as real numbers, and rounded down once.
using ExactTime = std::chrono::duration<double, std::pico>;

/// Saturates at kEndOfTime.
inline Duration round_down(ExactTime time) {
  constexpr double kFloatError = 1e-3;  // Or else 99.9999999 ps would come out as 99.
  const ExactTime bounded = std::min<ExactTime>(time, kEndOfTime.time_since_epoch());
  return Duration(static_cast<std::int64_t>(std::floor(bounded.count() + kFloatError)));
}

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
