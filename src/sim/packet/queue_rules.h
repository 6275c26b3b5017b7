#pragma once

#include <optional>

#include "core/random.h"
#include "sim/packet/wire.h"

// What every kind of switch does at a queue.
namespace sennit::sim::packet {

/// Control packets go first, but while data waits, no more of them in a row than make up one data
/// packet: in a large incast, trimmed headers alone can fill a link for ever.
class ControlRun {
 public:
  [[nodiscard]] bool may_go_on(const Environment& env) const { return bytes_ < env.full_packet; }
  void add(const Packet& packet) { bytes_ += packet.wire_size; }
  void end() { bytes_ = 0; }

 private:
  std::uint16_t bytes_ = 0;
};

/// The control queue's limit, in multiples of a data queue's.
inline constexpr int kControlRoom = 2;

/// Random bits for one port at one instant. Hashed and not drawn from a stream, so that the order
/// in which a switch serves its ports does not matter.
inline std::uint64_t dice_for(std::uint64_t switch_seed, std::size_t port, Instant now) {
  return mix(switch_seed + port * kGoldenRatio + mix(now.time_since_epoch().count()));
}

inline void count_drop(const Packet& packet, Context& context) {
  if (counts_as_drop(packet)) ++context.stats.counters.drops;
}

/// Marks a data packet as it leaves, by what is queued behind it.
template <class Dice>
void mark(Packet& packet, Bytes queued, const fabric::Marking& marking, Dice dice,
          Context& context) {
  if (queued <= marking.min || packet.marked || !packet.carries_payload()) return;
  packet.marked = queued > marking.max ||
                  to_unit_interval(dice()) * static_cast<double>(marking.max - marking.min) <
                      marking.probability * static_cast<double>(queued - marking.min);
  if (packet.marked) ++context.stats.counters.ecn_marks;
}

/// Trims or drops a packet that meets a full queue, and returns the header that is left, if any.
/// Half the time it takes the newest queued packet instead. Otherwise senders in phase with the
/// link would always get the queue's last place, which is the phase effect of drop-tail queues.
inline std::optional<Packet> overflow(Packet victim, Packet* newest, std::uint64_t dice,
                                      const LinkModel& link, Context& context) {
  const Simulation& simulation = context.env.simulation;
  const bool trims = simulation.switches.trim;
  if (newest != nullptr && newest->wire_size == victim.wire_size && (dice & 1) != 0) {
    std::swap(*newest, victim);
  }
  if (!trims || !victim.carries_payload()) {
    count_drop(victim, context);
    return std::nullopt;
  }
  ++context.stats.counters.trims;
  victim.wire_size =
      static_cast<std::uint16_t>(std::min<Bytes>(victim.wire_size, simulation.sizes().control));
  victim.control = true;
  victim.trimmed = true;
  victim.trimmed_at_last_hop = link.to_gpu;
  return victim;
}

}  // namespace sennit::sim::packet
