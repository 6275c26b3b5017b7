#include "sim/packet/near_source.h"

#include <algorithm>

namespace sennit::sim::packet {

NearSourceNotifier::NearSourceNotifier(const Environment& env, NodeId router) : env_(env) {
  const fabric::Topology& topology = env.topology;
  for (int port = 0; port < topology.port_count(router); ++port) {
    const std::optional<fabric::Link> link = topology.link({router, port});
    link_kinds_.push_back(link && topology.link_kinds()[link->kind].between_sites ? link->kind
                                                                                  : -1);
  }
  meters_.resize(link_kinds_.size() * env.classes.count);
}

std::optional<Packet> NearSourceNotifier::notice_for(const Packet& packet, std::uint32_t port,
                                                     Bytes queued, Instant now) {
  using transport::CongestionNotice;
  const int kind = link_kinds_[port];
  if (kind < 0 || !packet.carries_payload()) return std::nullopt;
  const LinkModel& link = env_.links[kind];
  Meter& meter = meters_[port * env_.classes.count + packet.traffic_class];
  meter.arrived += packet.wire_size;
  if (now - meter.since >= *env_.simulation.switches.notification_interval) {
    // Departures are the arrivals less the queue's growth, leaving aside what a full queue dropped.
    const Bytes most = bytes_in(now - meter.since, env_.topology.link_kinds()[kind].rate);
    const Bytes departed = std::clamp<Bytes>(meter.arrived - (queued - meter.queued_before),
                                             env_.full_packet, std::max(most, env_.full_packet));
    meter.overload = static_cast<double>(meter.arrived) / static_cast<double>(departed);
    meter.since = now;
    meter.arrived = 0;
    meter.queued_before = queued;
    meter.told.clear();
  }

  const auto overload = static_cast<std::uint16_t>(
      std::min<double>(meter.overload * CongestionNotice::kFullLoad, UINT16_MAX));
  const std::uint64_t connection =
      std::uint64_t{packet.source} << 32 | packet.destination << 8 | packet.queue_pair;
  if (queued <= link.markings[packet.traffic_class].min / 2 ||
      overload <= CongestionNotice::kFullLoad || !meter.told.insert(connection).second) {
    return std::nullopt;
  }
  // In the receiver's name, as a CNP from a switch is, so that the sender finds the connection.
  return Packet{.source = packet.destination,
                .destination = packet.source,
                .entropy = packet.entropy,
                .wire_size = static_cast<std::uint16_t>(env_.simulation.sizes().control),
                .queue_pair = packet.queue_pair,
                .traffic_class = packet.traffic_class,
                .control = true,
                .body = CongestionNotice{overload}};
}

}  // namespace sennit::sim::packet
