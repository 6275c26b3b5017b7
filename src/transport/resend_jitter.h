#pragma once

#include <algorithm>

#include "sennit/units.hpp"

namespace sennit::transport {

/// How long an idle connection between sites waits before it resends a trimmed packet: a random
/// part of its pacing `gap`, but little beside a round trip. All the senders of an incast hear of
/// their trims at once, and would otherwise pace in step and overflow the same queue again.
inline Duration resend_jitter(Duration gap, Duration round_trip, double uniform) {
  constexpr int kLongestGapsInRoundTrip = 16;
  return scale(std::min(gap, round_trip / kLongestGapsInRoundTrip), uniform);
}

}  // namespace sennit::transport
