#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "sim/packet/environment.h"

namespace sennit::sim::packet {

/// A border router's notices to the senders in its own site, which reach them a long round trip
/// before a mark could. It sends them while a long-haul queue is half way to being marked and still
/// growing. The queue's length alone would go on cutting senders that have already slowed.
class NearSourceNotifier {
 public:
  NearSourceNotifier(const Environment& env, NodeId router);

  /// `packet` has come to a busy port, and `queued` bytes of its class wait there.
  std::optional<Packet> notice_for(const Packet& packet, std::uint32_t port, Bytes queued,
                                   Instant now);

 private:
  /// One class at one port.
  struct Meter {
    Instant since{};
    Bytes arrived = 0;
    Bytes queued_before = 0;
    double overload = 0;                     // Arrivals over departures, in the last interval.
    std::unordered_set<std::uint64_t> told;  // Connections, in this one.
  };

  const Environment& env_;
  std::vector<int> link_kinds_;  // By port; -1 unless it is a long-haul one.
  std::vector<Meter> meters_;
};

}  // namespace sennit::sim::packet
