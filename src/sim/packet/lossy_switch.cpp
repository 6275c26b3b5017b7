#include "sim/packet/lossy_switch.h"

namespace sennit::sim::packet {

LossySwitch::LossySwitch(const Environment& env, NodeId node)
    : forwarder_(*env.topology.forwarder(node, *env.simulation.routing.forwarding,
                                         env.simulation.routing.seed)),
      seed_(hash_of(seed_for(Stream::kQueues, env.simulation.seed), node)),
      node_(node) {
  const int ports = env.topology.port_count(node);
  ports_.reserve(ports);
  for (int port = 0; port < ports; ++port) ports_.push_back({Wire(env, {node, port})});
}

Instant LossySwitch::run(std::span<const Arrival* const> arrivals, Instant end, Context& context) {
  const auto egress = [forwarder = forwarder_](const Arrival& arrival) {
    return forwarder.egress(
        {arrival.packet.source, arrival.packet.destination, arrival.packet.entropy});
  };
  for (const BucketSorter::Entry& entry :
       context.sorter.sort(arrivals, end, ports_.size(), egress)) {
    Port& port = ports_[entry.bucket()];
    const Arrival& arrival = *entry.arrival;
    send_queued(port, arrival.time, context);
    if (port.wire.free_at() <= arrival.time) {
      port.wire.send(arrival.time, arrival.packet, context);
    } else {
      enqueue(port, arrival, context);
    }
  }

  Instant next = kNever;
  std::erase_if(backlog_, [&](Port* port) {
    send_queued(*port, end - kTick, context);
    port->in_backlog = port->has_queue();
    if (port->in_backlog) next = std::min(next, port->wire.free_at());
    return !port->in_backlog;
  });
  return next;
}

void LossySwitch::visit_ports(const std::function<void(const PortLoad&)>& visit) const {
  for (int index = 0; index < std::ssize(ports_); ++index) visit(load_at({node_, index}));
}

PortLoad LossySwitch::load_at(fabric::PortId port) const {
  const Port& state = ports_[port.port];
  PortLoad load = state.wire.load(port, state.peak_bytes);
  load.queue = state.data_bytes;
  return load;
}

inline void LossySwitch::enqueue(Port& port, const Arrival& arrival, Context& context) {
  if (!std::exchange(port.in_backlog, true)) backlog_.push_back(&port);
  const Packet& packet = arrival.packet;
  if (packet.control) return enqueue_control(port, packet, context);
  if (const LinkModel& link = context.env.links[port.wire.kind()];
      port.data_bytes + packet.wire_size > link.queue_limit) [[unlikely]] {
    Packet* newest = port.data.empty() ? nullptr : &queues_.back(port.data);
    const std::uint64_t dice = dice_for(seed_ + arrival.port, &port - ports_.data(), arrival.time);
    if (const std::optional<Packet> header = overflow(packet, newest, dice, link, context)) {
      enqueue_control(port, *header, context);
    }
    return;
  }
  queues_.push(port.data, packet);
  port.data_bytes += packet.wire_size;
  port.peak_bytes = std::max(port.peak_bytes, port.data_bytes);
}

inline void LossySwitch::enqueue_control(Port& port, const Packet& packet, Context& context) {
  if (port.control_bytes + packet.wire_size >
      kControlRoom * context.env.links[port.wire.kind()].queue_limit) {
    return count_drop(packet, context);
  }
  queues_.push(port.control, packet);
  port.control_bytes += packet.wire_size;
}

/// Starts every queued packet whose turn comes no later than `through`.
inline void LossySwitch::send_queued(Port& port, Instant through, Context& context) {
  while (port.has_queue() && port.wire.free_at() <= through) {
    const Instant now = port.wire.free_at();
    if (port.control_bytes != 0 && port.control_run.may_go_on(context.env)) {
      const Packet& packet = queues_.front(port.control);
      port.control_bytes -= packet.wire_size;
      if (port.data_bytes != 0) port.control_run.add(packet);
      port.wire.send(now, packet, context);
      queues_.pop(port.control);
    } else {
      Packet& packet = queues_.front(port.data);
      port.data_bytes -= packet.wire_size;
      port.control_run.end();
      const auto dice = [&] { return dice_for(seed_, &port - ports_.data(), now); };
      mark(packet, port.data_bytes, context.env.links[port.wire.kind()].markings[0], dice, context);
      port.wire.send(now, packet, context);
      queues_.pop(port.data);
    }
  }
}

}  // namespace sennit::sim::packet
