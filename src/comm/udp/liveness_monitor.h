#pragma once

#include "comm/udp/messenger.h"

namespace sennit::comm::udp {

/// Knows whether peers live and planes work. It probes the peers that this rank deals with, logs
/// each plane that dies or returns, and fails the messenger when a wait is hopeless.
class LivenessMonitor {
 public:
  /// Starts from what path discovery found.
  LivenessMonitor(Driver& driver, Messenger& messenger, Duration timeout);

  [[nodiscard]] Instant next_look() const { return next_look_; }
  void look(Instant now);
  void look_soon() { next_look_ = {}; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  [[nodiscard]] bool is_usable(int peer, int plane) const;

  /// How long a peer may say nothing at all, on any plane.
  static Duration longest_silence(Duration timeout) { return std::min<Duration>(timeout, 30s); }

 private:
  struct PeerTimers {
    Duration silence{};
    Duration wait{};
    std::array<std::uint8_t, kMaxPlanes> misses{};
  };

  bool attend_to(int peer, Duration elapsed);
  void read_links();
  void judge_planes(int peer);
  void probe(int peer);
  void give_up_if_hopeless();
  void log_changes();

  Driver& driver_;
  Messenger& messenger_;
  Duration timeout_;
  Duration round_length_;
  std::vector<PeerTimers> timers_;
  Instant next_look_{};
  Instant last_round_;
  std::uint32_t round_ = 0;
  bool active_ = true;
  PlaneMask live_links_;
  PlaneMask logged_down_ = 0;
};

}  // namespace sennit::comm::udp
