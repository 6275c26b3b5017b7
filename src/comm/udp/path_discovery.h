#pragma once

#include "comm/udp/driver.h"

namespace sennit::comm::udp {

/// What probes have shown of the way to one peer on one plane.
struct PlaneReport {
  bool works = false;
  int paths_proved = 0;
  /// The largest IP packet that crossed, and the largest that the two ends could carry.
  Bytes packet = 0;
  Bytes wanted_packet = 0;
  /// Why it does not work, if it does not.
  std::string cause;
  /// Empty unless its packets come in by another plane's link.
  std::string shared_link;
};

/// When a peer is first dealt with, finds which paths reach it and how large a packet they carry,
/// and sets its connection up to suit. On a healthy network that takes two round trips.
class PathDiscovery {
 public:
  PathDiscovery(Driver& driver, Memory& memory)
      : driver_(driver), roster_(driver.roster()), memory_(memory) {}

  /// Takes up new peers, opens those that have answered, and probes again where a round is over.
  void advance();
  [[nodiscard]] Instant next_round() const { return next_round_; }

  [[nodiscard]] PlaneReport report(int peer, int plane) const;

  /// Says that no plane reaches the peer, and the likely cause.
  [[nodiscard]] std::string describe_silence(int peer) const;

 private:
  struct Trial {
    int peer;
    Instant start;
    Instant next_round;
    int rounds = 0;
    /// When each round began, by the id of its tiny probes.
    std::vector<Instant> sent_at;
    /// Only these count against a path, so a peer that is slow to start loses nothing.
    int rounds_answered = 0;
    bool has_heard = false;
    std::optional<Duration> round_trip;
    /// All is known but the round trip, which the latest round measures again.
    bool is_timing = false;
  };

  bool attend_to(Trial& trial, Instant now);
  void probe(Trial& trial);
  void probe_plane(const Trial& trial, int plane);
  /// True if the latest round has been answered.
  bool read_round_trips(Trial& trial) const;
  void conclude(const Trial& trial);
  void configure(Peer& peer, const Trial& trial) const;
  [[nodiscard]] Bytes headers_of(const Route& route) const;
  [[nodiscard]] std::uint16_t payload_within(Bytes mtu, const Route& route) const;
  [[nodiscard]] std::uint16_t largest_payload(const Peer& peer, int plane) const;
  [[nodiscard]] bool has_answered_in_full(const Peer& peer) const;
  [[nodiscard]] std::string likely_cause(const Peer& peer, int plane) const;

  Driver& driver_;
  Roster& roster_;
  Memory& memory_;
  std::vector<Trial> trials_;
  std::size_t taken_up_ = 0;
  Instant next_round_ = kNever;
  PlaneMask named_ = 0;
  bool has_warned_ = false;
};

}  // namespace sennit::comm::udp
