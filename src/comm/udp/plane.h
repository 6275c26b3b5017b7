#pragma once

#include <memory>
#include <span>
#include <vector>

#include <sys/uio.h>

#include "comm/udp/interfaces.h"
#include "transport/mrc/profiles.h"

namespace sennit::comm::udp {

/// Datagrams that share a path and a size, but for a shorter last one: what GSO and GRO move as
/// one.
struct Burst {
  /// UDP_MAX_SEGMENTS of the oldest kernels, and IPv4's largest datagram.
  static constexpr std::size_t kMaxDatagrams = transport::mrc::sockets::kMaxBurstDatagrams;
  static constexpr std::size_t kMaxBytes = transport::mrc::sockets::kMaxBurstBytes;

  int path = 0;
  SocketAddress to;
  std::span<iovec> parts;
  /// Each datagram has this size. It is 0 if there is only one datagram.
  std::uint16_t segment_size = 0;
};

struct Arrival {
  SocketAddress from;
  std::span<std::byte> bytes;
  std::size_t segment_size;
  bool marked;
  /// The interface that it came in by, or 0 if there is but one plane.
  unsigned link = 0;

  /// The datagram that starts so far into the bytes.
  [[nodiscard]] std::span<std::byte> datagram_at(std::size_t offset) const {
    return bytes.subspan(offset, std::min(segment_size, bytes.size() - offset));
  }
};

/// The kernel copies with `rep movsb`, which on some processors is far slower unless both ends are
/// aligned alike.
template <std::size_t Size>
struct alignas(64) AlignedBytes {
  std::array<std::byte, Size> bytes;
};

/// The first byte of each kind of datagram that is not one of MRC's packets, where those have their
/// opcode. The destination's queue pair follows, in three bytes.
enum class Marker : std::uint8_t { kSealed = 0xF5, kRefusal, kIntroduction };

inline constexpr std::size_t kMarkedHeadSize = 4;

inline std::array<std::byte, kMarkedHeadSize> marked_head(Marker marker, std::uint32_t queue_pair) {
  return {static_cast<std::byte>(marker), static_cast<std::byte>(queue_pair >> 16),
          static_cast<std::byte>(queue_pair >> 8), static_cast<std::byte>(queue_pair)};
}

inline bool has_marker(std::span<const std::byte> datagram, Marker marker) {
  return datagram.size() >= kMarkedHeadSize && datagram[0] == static_cast<std::byte>(marker);
}

/// The datagram is at least eight bytes long.
inline std::uint32_t destination_qp(std::span<const std::byte> datagram) {
  const std::byte* at = &datagram[datagram[0] >= static_cast<std::byte>(Marker::kSealed) ? 1 : 5];
  return std::to_integer<std::uint32_t>(at[0]) << 16 | std::to_integer<std::uint32_t>(at[1]) << 8 |
         std::to_integer<std::uint32_t>(at[2]);
}

/// One interface's way out, as the protocol sees it: a source port for each path. Peers send to the
/// first. Sockets stand behind it, or in tests a simulated network.
class Plane {
 public:
  explicit Plane(Interface interface) : interface_(std::move(interface)) {}
  virtual ~Plane() = default;

  [[nodiscard]] const Interface& interface() const { return interface_; }
  [[nodiscard]] const std::vector<std::uint16_t>& ports() const { return ports_; }
  [[nodiscard]] bool shares_subnet() const { return shares_subnet_; }

  /// The answer may be a few milliseconds old, since many communicators ask.
  [[nodiscard]] virtual bool is_up() = 0;

  /// Whether a path has had no room, so that nothing is to be sent for now.
  [[nodiscard]] bool is_blocked() const { return blocked_path_ >= 0; }
  void unblock() { blocked_path_ = -1; }

  /// Why the latest send failed, or 0 if it did not.
  [[nodiscard]] int send_error() const { return send_error_; }

  /// Room in which datagrams are put together just before they are sent.
  [[nodiscard]] std::span<std::byte> staging() { return staging_->bytes; }

  /// Whether a burst may hold more than one datagram.
  [[nodiscard]] bool segments() const { return segments_; }

  /// Returns how many bursts are done with: sent, or refused as a network might lose them. The
  /// rest must be offered again, once the plane is no longer blocked.
  virtual std::size_t send(std::span<Burst> bursts) = 0;

  /// For a datagram that is repeated if it is lost.
  void try_to_send(const SocketAddress& to, Marker marker, std::uint32_t queue_pair,
                   std::span<const std::byte> body) {
    std::array head = marked_head(marker, queue_pair);
    std::array parts = {iovec{head.data(), head.size()},
                        iovec{const_cast<std::byte*>(body.data()), body.size()}};
    Burst burst{0, to, parts};
    if (!is_blocked()) send({&burst, 1});
  }

  /// The peers, of all communicators, that have been asked for long messages and so share the
  /// receive buffers. Only the first plane counts them.
  int senders = 0;

 protected:
  std::vector<std::uint16_t> ports_;
  bool segments_ = false;
  bool shares_subnet_ = false;
  int blocked_path_ = -1;
  int send_error_ = 0;

 private:
  using Staging = AlignedBytes<3 * Burst::kMaxBytes>;

  Interface interface_;
  std::unique_ptr<Staging> staging_ = std::make_unique_for_overwrite<Staging>();
};

}  // namespace sennit::comm::udp
