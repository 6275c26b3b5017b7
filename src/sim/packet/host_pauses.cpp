#include "sim/packet/host_pauses.h"

namespace sennit::sim::packet {

void HostPauses::handle_frame(Instant now, int plane, const transport::PauseFrame& frame,
                              Duration pause) {
  for (int traffic_class = 0; traffic_class < transport::kMaxClasses; ++traffic_class) {
    if ((frame.classes & transport::class_bit(traffic_class)) != 0) {
      paused_until_[traffic_class][plane] = frame.xoff ? now + pause : now;
    }
  }
}

void HostPauses::update(Instant now, transport::Nic& nic, std::span<Wire> wires, Context& context) {
  next_timeout_ = kNever;
  paused_ = 0;
  for (int traffic_class = 0; traffic_class < context.env.classes.count; ++traffic_class) {
    PlaneMask paused = 0;
    for (int plane = 0; plane < std::ssize(wires); ++plane) {
      const Instant until = paused_until_[traffic_class][plane];
      if (until <= now) continue;
      paused |= plane_bit(plane);
      next_timeout_ = std::min(next_timeout_, until);
    }
    nic.set_paused(traffic_class, paused);
    paused_ |= paused;
  }
  for (int plane = 0; plane < std::ssize(wires); ++plane) {
    next_timeout_ = std::min(next_timeout_, run_storm(now, plane, wires[plane], context));
  }
}

/// Returns when the port next has a frame to send.
Instant HostPauses::run_storm(Instant now, int plane, Wire& wire, Context& context) {
  const Environment& env = context.env;
  bool is_stuck = false;
  Instant next = kNever;
  for (const int index : env.faults.members(wire.faults())) {
    const fabric::Fault& fault = env.faults.faults()[index];
    if (fault.kind != fabric::Fault::Kind::kPauseStorm || now >= fault.until) continue;
    is_stuck |= fault.is_active(now);
    next = std::min(next, fault.is_active(now) ? fault.until : fault.at);
  }
  if (is_stuck != has_plane(storming_, plane) || (is_stuck && refresh_at_[plane] <= now)) {
    wire.send_pause(now, {env.lossless, is_stuck}, context);
    storming_ = static_cast<PlaneMask>(is_stuck ? storming_ | plane_bit(plane)
                                                : storming_ & ~plane_bit(plane));
    refresh_at_[plane] = now + env.links[wire.kind()].pause_refresh();
  }
  return is_stuck ? std::min(next, refresh_at_[plane]) : next;
}

}  // namespace sennit::sim::packet
