#pragma once

#include <algorithm>

#include "sim/simulation.h"

namespace sennit::sim {

/// What a message costs when nothing else is in its way.
struct Unloaded {
  Duration sending{};          // How long it occupies the sender's NIC or NVLink.
  Duration receiving{};        // The same at the receiver, which may have another rate.
  Duration streaming{};        // Until its last byte has left, which its busiest plane decides.
  Duration flight{};           // From then until it has all arrived.
  Duration acknowledgement{};  // From then until its sender knows.
  Duration propagation{};      // The part of `flight` that does not depend on size.

  [[nodiscard]] Duration occupancy() const { return std::max(sending, receiving); }
  [[nodiscard]] Duration delivery() const { return streaming + flight; }
  /// No way of cutting it into several messages delivers them all sooner.
  [[nodiscard]] Duration min_delivery_in_pieces() const { return occupancy() + propagation; }
};

/// Only an imported topology can have paths that take different times between two GPUs.
enum class OnPath : std::uint8_t { kFirst, kQuickest };

Unloaded unloaded(const Simulation& simulation, fabric::NodeId from, fabric::NodeId to, Bytes size,
                  OnPath path = OnPath::kFirst);

/// How many messages to one peer across the fabric may be unacknowledged, if anything bounds that.
std::optional<int> max_open_messages(const Simulation& simulation);

/// From the first bit of a full packet leaving until its acknowledgement is back.
Duration unloaded_round_trip(const fabric::Route& route, const transport::PacketSizes& sizes);

}  // namespace sennit::sim
