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

inline void raise_to(ExactTime& time, ExactTime least) { time = std::max(time, least); }

}  // namespace sennit::sim
