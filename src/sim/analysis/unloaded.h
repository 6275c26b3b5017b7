#pragma once

#include <algorithm>

#include "sim/simulation.h"

namespace sennit::sim {

/// What a message costs when nothing else is in its way.
struct Unloaded {
  Duration sending{};          // What it takes of the sender's NIC or scale-up link,
  Duration receiving{};        // and of the receiver's, which may have another rate.
  Duration streaming{};        // Until its last byte has left, which its busiest plane decides.
  Duration flight{};           // From then until it is all there,
  Duration acknowledgement{};  // and from then until its sender knows.

  [[nodiscard]] Duration occupancy() const { return std::max(sending, receiving); }
  [[nodiscard]] Duration delivery() const { return streaming + flight; }
};

Unloaded unloaded(const Simulation& simulation, fabric::NodeId from, fabric::NodeId to, Bytes size);

/// From the first bit of a full packet leaving until its acknowledgement is back.
Duration unloaded_round_trip(const fabric::Route& route, const transport::PacketSizes& sizes);

/// One direction of a NIC, kept as busy as a job allows.
struct NicDrain {
  Duration busy_until{};
  Duration least_tail = kNever.time_since_epoch();

  void add(Duration now, Duration occupancy, Duration tail) {
    busy_until = std::min(std::max(busy_until, now) + occupancy, kEndOfTime.time_since_epoch());
    least_tail = std::min(least_tail, tail);
  }
  [[nodiscard]] Duration finish() const {
    return busy_until == 0s ? busy_until : busy_until + least_tail;
  }
};

}  // namespace sennit::sim
