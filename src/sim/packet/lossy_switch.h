#pragma once

#include <vector>

#include "core/queue_pool.h"
#include "sim/packet/queue_rules.h"

namespace sennit::sim::packet {

/// The fast case: a Clos switch with one lossy class and fixed routes, whose ports are independent.
/// Each has a data queue that marks, and trims or drops when full, behind a queue for control
/// packets.
class LossySwitch final : public Region {
 public:
  LossySwitch(const Environment& env, NodeId node);

  Instant run(std::span<const Arrival* const> arrivals, Instant end, Context& context) override;
  void visit_ports(const std::function<void(const PortLoad&)>& visit) const override;
  [[nodiscard]] PortLoad load_at(fabric::PortId port) const override;

 private:
  struct alignas(64) Port {
    Wire wire;
    QueuePool<Packet>::Queue data;
    QueuePool<Packet>::Queue control;
    std::uint32_t data_bytes = 0;
    std::uint32_t control_bytes = 0;
    std::uint32_t peak_bytes = 0;
    ControlRun control_run;
    bool in_backlog = false;

    [[nodiscard]] bool has_queue() const { return (data_bytes | control_bytes) != 0; }
  };

  void enqueue(Port& port, const Arrival& arrival, Context& context);
  void enqueue_control(Port& port, const Packet& packet, Context& context);
  void send_queued(Port& port, Instant through, Context& context);

  fabric::Forwarder forwarder_;
  std::vector<Port> ports_;
  std::vector<Port*> backlog_;  // Every port with a queue.
  QueuePool<Packet> queues_;
  std::uint64_t seed_;
  NodeId node_;
};

}  // namespace sennit::sim::packet
