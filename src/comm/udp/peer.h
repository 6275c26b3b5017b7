#pragma once

#include <string>
#include <vector>

#include "comm/udp/card.h"
#include "comm/udp/seal.h"
#include "transport/mrc/connection.h"

namespace sennit::comm::udp {

/// A failure's notice has a connection to itself, so that it never waits behind abandoned data.
enum QueuePair : std::uint8_t { kMessageQp, kFailureQp, kQueuePairs };

/// A plane that carries no longer a payload does not work, and a probe below this is a tiny one.
inline constexpr std::uint16_t kMinPayload = 256;

/// One way to a peer.
struct PathRecord {
  /// The peer's own address, or the uSIDs that lead to it.
  IpAddress destination;
  /// A probe on it has been answered.
  bool is_proved = false;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t losses = 0;
  Duration round_trip{};
};

/// A peer as one plane sees it.
struct Route : Card::Port {
  std::vector<PathRecord> paths;

  /// Something of ours has been answered since path discovery or the liveness monitor last looked.
  bool answered = false;
  /// The id of the largest probe answered, which is its payload's size.
  std::uint16_t largest_probe = 0;
  /// The highest id of a tiny probe that has been answered, and when that first was.
  std::uint16_t latest_tiny = 0;
  Instant latest_tiny_at;
  /// The peer's packets have come from here, and not from where it says it is.
  std::optional<SocketAddress> translated;
  /// The peer's packets have come in by this other plane's link.
  std::optional<int> strays_onto;
};

/// Another rank, as the driver knows it.
struct Peer final : transport::mrc::PathObserver {
  /// Until path discovery has fitted `config` to the MTU, only probes may pass.
  enum class Stage : std::uint8_t { kUnused, kProbing, kReady, kUnreachable };

  struct EarlyPacket {
    transport::Packet packet;
    std::vector<std::byte> payload;
  };

  Stage stage = Stage::kUnused;
  Keys keys;
  Ticket identity{};
  Bytes receive_buffer = 0;
  /// This rank's share of the peer's receive buffers.
  Bytes receive_window = 0;
  std::size_t eager_limit = 0;
  std::vector<Route> routes;
  /// One of each for each plane, unless encryption is off.
  std::vector<Sealer> sealers;
  std::vector<Opener> openers;

  // These wait for the peer to be ready.
  std::vector<std::pair<transport::ConnectionKey, transport::Write>> early_writes;
  std::vector<EarlyPacket> early_packets;

  transport::mrc::Config config;
  /// This connection carries the peer's messages. It is null until its first use.
  transport::mrc::Connection* connection = nullptr;
  /// Planes that are known not to reach it.
  PlaneMask unreachable = 0;
  /// Planes that are left idle while another is measured.
  PlaneMask rested = 0;

  bool was_ever_heard = false;
  // Since the liveness monitor last looked: any packet came; data moved; its host said that it has
  // gone.
  bool heard = false;
  bool progressed = false;
  bool refused = false;

  [[nodiscard]] bool is_ready() const { return stage == Stage::kReady; }
  void steer() const {
    if (connection != nullptr) connection->deny_planes(unreachable | rested);
  }

  PathRecord& record_of(Entropy path) {
    std::vector<PathRecord>& paths = routes[path.plane()].paths;
    return paths[path.path() < paths.size() ? path.path() : path.path() % paths.size()];
  }
  void on_round_trip(Entropy path, Duration rtt) override {
    Duration& mean = record_of(path).round_trip;
    mean += mean == Duration::zero() ? rtt : (rtt - mean) / 8;
  }
  void on_loss(Entropy path) override { ++record_of(path).losses; }
};

}  // namespace sennit::comm::udp
