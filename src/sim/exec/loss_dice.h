#pragma once

#include "core/random.h"
#include "sim/simulation.h"

// What a lossy link loses. Only a timeout finds out that a message's tail is lost, and one timeout
// can outlast a job. So a tail's luck is fixed by what it is, and not by when it comes, and both
// engines lose the same ones.
namespace sennit::sim {

/// A message's last packet, or the acknowledgement of that packet, when it is first sent.
struct Tail {
  fabric::NodeId source;  // The packet's own.
  fabric::NodeId destination;
  int traffic_class;
  int queue_pair;
  std::uint16_t message_number;
  bool is_acknowledgement;

  [[nodiscard]] std::uint64_t ticket() const {
    return hash_of(source, destination, traffic_class, queue_pair, message_number,
                   is_acknowledgement);
  }
};

/// Whether a fault loses a packet on the link into `far`. `ticket` is a Tail's, or else the time.
inline bool is_lost_at_random(const Simulation& simulation, int fault, fabric::PortId far,
                              std::uint64_t ticket) {
  const std::uint64_t dice =
      hash_of(seed_for(Stream::kLoss, simulation.seed), fault, far.node, far.port, ticket);
  return to_unit_interval(dice) < simulation.faults[fault].probability;
}

}  // namespace sennit::sim
