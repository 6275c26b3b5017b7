#pragma once

#include "transport/connection.h"
#include "transport/roce/receiver.h"
#include "transport/roce/sender.h"

namespace sennit::transport::roce {

/// One queue pair. It keeps to one plane and one UDP source port, and so to one path.
class Connection final : public transport::Connection {
 public:
  /// `config` outlives the connection. `line_rate` is that of one port.
  Connection(const Config& config, NicId self, ConnectionKey key, Bandwidth line_rate,
             std::uint16_t source_port);

  void post(Instant /*now*/, const Write& write) override { sender_.post(write); }
  bool handle_packet(Instant now, const Packet& packet, Effects& effects) override;
  void handle_timeout(Instant now, Effects& effects) override;
  /// A queue pair cannot move to another port. It waits for its own, or runs out of retries.
  void handle_live_planes(Instant /*now*/, PlaneMask /*live*/, Effects& /*effects*/) override {}
  Packet transmit(Instant now, PlaneMask planes) override;
  [[nodiscard]] Needs needs(Instant now) const override;

 private:
  void send_due_replies(Instant now, Effects& effects);

  const Config& config_;
  Entropy entropy_;
  Receiver receiver_;
  Sender sender_;
};

}  // namespace sennit::transport::roce
