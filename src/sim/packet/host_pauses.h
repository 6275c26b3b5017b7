#pragma once

#include <array>
#include <span>

#include "sim/packet/wire.h"
#include "transport/nic.h"

namespace sennit::sim::packet {

/// PFC at a NIC: the pauses that it obeys, and those that it sends while it is stuck.
class HostPauses {
 public:
  [[nodiscard]] Instant next_timeout() const { return next_timeout_; }
  [[nodiscard]] bool is_paused(int plane) const { return has_plane(paused_, plane); }

  void handle_frame(Instant now, int plane, const transport::PauseFrame& frame, Duration pause);

  /// Brings the NIC and any storm up to date. Call it at next_timeout(), and after each frame.
  void update(Instant now, transport::Nic& nic, std::span<Wire> wires, Context& context);

 private:
  Instant run_storm(Instant now, int plane, Wire& wire, Context& context);

  Instant next_timeout_{};
  std::array<std::array<Instant, kMaxPlanes>, transport::kMaxClasses> paused_until_{};
  PlaneMask paused_ = 0;  // In any class.
  PlaneMask storming_ = 0;
  std::array<Instant, kMaxPlanes> refresh_at_{};
};

}  // namespace sennit::sim::packet
