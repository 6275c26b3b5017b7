#pragma once

#include <algorithm>
#include <optional>

#include "transport/mrc/config.h"
#include "transport/transport.h"

// All of MRC's tuning, as the two values of `transport.profile`.
namespace sennit::transport::mrc {

/// "nic": MRC in hardware, which knows its fabric. Timers follow the path's round trip and queues.
/// The caller adds the controller.
Config nic_profile(const FabricPath& path);

/// Between sites, enough queue pairs that their sequence ranges keep `rate` going through a loss.
int long_haul_queue_pairs(const Config& config, Bandwidth rate);

/// "sockets": MRC as libsennit runs it over UDP, on a network of which it knows nothing.
namespace sockets {

/// What a packet adds on the wire: IPv6, UDP, MRC and Ethernet.
inline constexpr Bytes kOverhead = 122;

/// The kernel's limits on the datagrams that one call with GSO sends.
inline constexpr std::size_t kMaxBurstDatagrams = 64;
inline constexpr std::size_t kMaxBurstBytes = 65'507;

inline constexpr int kMaxOpenWrites = 64;

/// What each plane's socket asks for. The kernel may grant less.
inline constexpr int kReceiveBuffer = 8 << 20;

/// Each path takes a socket, so the planes share an allowance.
constexpr int paths_per_plane(int planes) { return std::max(8, 32 / planes); }

/// A path is a socket, so there are no spares.
constexpr std::uint32_t routes(const Config& config) {
  return static_cast<std::uint32_t>(ceil_div(config.paths, config.planes));
}

constexpr PacketSizes sizes(Bytes payload) { return {payload, kOverhead, kOverhead}; }

/// What start-up finds out about a peer.
struct Peer {
  PacketSizes sizes = sockets::sizes(kPacketSizes.payload);
  int planes = 1;
  int paths = 1;  // This is the total over all planes.
  Bytes receive_buffer = kReceiveBuffer;
  /// If set, it holds this sender's share of the peer's buffers, and outlives the connection.
  const Bytes* receive_window = nullptr;
  /// A probe's, before any data has filled a queue.
  std::optional<Duration> round_trip;
};

}  // namespace sockets

Config sockets_profile(const sockets::Peer& peer);

}  // namespace sennit::transport::mrc
