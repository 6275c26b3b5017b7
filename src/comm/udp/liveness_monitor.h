#pragma once

#include "comm/udp/messenger.h"
#include "comm/udp/path_discovery.h"

namespace sennit::comm::udp {

/// Knows whether peers live and planes work. It probes the peers that this rank deals with, logs
/// each plane that dies or returns, and fails the messenger when a wait is hopeless.
class LivenessMonitor {
 public:
  LivenessMonitor(Driver& driver, Messenger& messenger, const PathDiscovery& discovery,
                  Duration timeout);

  [[nodiscard]] Instant next_look() const { return next_look_; }
  void look(Instant now);
  [[nodiscard]] Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  [[nodiscard]] bool is_usable(const Peer& peer, int plane) const;

 private:
  struct PeerTimers {
    Duration silence{};
    Duration wait{};
    Instant punched_at;
    std::array<std::uint8_t, kMaxPlanes> misses{};
  };

  bool attend_to(int peer, PeerTimers& timers, Duration elapsed);
  void read_links();
  void judge_planes(Peer& other, PeerTimers& timers);
  void probe(int peer, const PeerTimers& timers);
  void give_up_if_hopeless();
  [[nodiscard]] std::optional<Failure> verdict_on(int peer, const PeerTimers& timers) const;
  void log_changes();

  Driver& driver_;
  Roster& roster_;
  Messenger& messenger_;
  const PathDiscovery& discovery_;
  Duration timeout_;
  /// In the order in which the peers were contacted.
  std::vector<PeerTimers> timers_;
  Instant next_look_{};
  Instant last_round_;
  std::uint32_t round_ = 0;
  bool active_ = true;
  PlaneMask live_links_;
};

}  // namespace sennit::comm::udp
