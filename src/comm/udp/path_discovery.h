#pragma once

#include "comm/udp/driver.h"

namespace sennit::comm::udp {

/// Before any data moves, finds which planes reach each peer and how large a packet they carry,
/// and sets each connection up to suit. It goes in rounds: probe, wait, end the round.
class PathDiscovery {
 public:
  explicit PathDiscovery(Driver& driver);

  void probe();

  /// Whether there is nothing to wait for: every plane has carried the largest probe to every peer.
  [[nodiscard]] bool all_answered() const;

  /// True if no more rounds are needed.
  bool end_round();

  /// Configures the peers, and logs the planes that failed. Throws if none reaches some peer.
  void conclude();

 private:
  [[nodiscard]] std::uint16_t largest_payload(int peer, int plane) const;
  [[nodiscard]] bool has_answered_in_full(int peer) const;
  [[nodiscard]] bool is_settled(int peer) const;
  [[nodiscard]] std::string likely_cause(int peer, int plane) const;
  void configure(int peer);

  Driver& driver_;
  std::vector<int> mtus_;
  /// By peer. Rounds count only once it answers, so a peer that is slow to start loses nothing.
  std::vector<int> rounds_answered_;
  std::uint32_t round_ = 0;
};

/// Writes a line about a plane to standard error.
void log_plane(const Driver& driver, int plane, std::string_view news);

}  // namespace sennit::comm::udp
