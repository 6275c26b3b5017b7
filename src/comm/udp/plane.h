#pragma once

#include <memory>
#include <span>
#include <vector>

#include <sys/socket.h>

#include "comm/descriptor.h"
#include "comm/settings.h"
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
};

/// Room for what one system call receives.
class Inbox {
 public:
  Inbox();

  /// Never waits. What it returns lasts until the next call.
  std::span<const Arrival> receive(int socket);

  /// Whether the last call left the socket empty.
  [[nodiscard]] bool drained() const { return drained_; }

 private:
  static constexpr unsigned kSlots = 32;
  /// Not a power of two, or all slots would fight for the same cache sets.
  static constexpr std::size_t kSlotBytes = (64 << 10) + 320;

  struct Slot {
    iovec part;
    alignas(cmsghdr) std::array<char, 2 * CMSG_SPACE(sizeof(int)) + CMSG_SPACE(32)> control;
  };

  std::unique_ptr<std::byte[]> bytes_;
  std::array<Slot, kSlots> slots_{};
  std::array<mmsghdr, kSlots> headers_{};
  std::array<Arrival, kSlots> arrivals_{};
  unsigned batch_ = kSlots;
  bool drained_ = true;
};

/// With a smaller receive buffer than this, the window holds large messages back.
inline constexpr Bytes kAmpleBuffer = 1_MiB;

/// Says so, and what mends it.
std::string describe_small_buffer(Bytes buffer);

/// The sockets on one interface: one for each path, since a path is a source port. Peers send to
/// the first.
class Plane {
 public:
  /// `all` has every plane's interface, this one's included.
  Plane(Interface interface, std::span<const Interface> all, int paths,
        const NetworkSettings& settings);

  [[nodiscard]] const Interface& interface() const { return interface_; }
  [[nodiscard]] const std::vector<std::uint16_t>& ports() const { return ports_; }
  [[nodiscard]] int socket_of(int path) const { return sockets_[path].get(); }
  [[nodiscard]] int listener() const { return socket_of(0); }

  [[nodiscard]] int mtu() const;
  [[nodiscard]] Bytes receive_buffer() const;
  /// The answer may be a few milliseconds old, since many communicators ask.
  [[nodiscard]] bool is_up();
  [[nodiscard]] bool shares_subnet() const { return shares_subnet_; }

  /// The socket that had no room, or -1.
  [[nodiscard]] int blocked_socket() const { return blocked_socket_; }
  void unblock() { blocked_socket_ = -1; }

  /// Why the latest send failed, or 0 if it did not.
  [[nodiscard]] int send_error() const { return send_error_; }

  /// Room in which datagrams are put together just before they are sent.
  [[nodiscard]] std::span<std::byte> staging() { return {staging_.get(), kStagingBytes}; }

  /// Whether a burst may hold more than one datagram.
  [[nodiscard]] bool segments() const { return segments_; }

  /// Returns how many bursts are done with: sent, or refused as a network might lose them. The
  /// rest must be offered again, once the blocked socket has room.
  std::size_t send(std::span<Burst> bursts);

  /// A destination whose host has said that nothing listens there, if there is one.
  [[nodiscard]] std::optional<SocketAddress> poll_refusal() const;

 private:
  static constexpr std::size_t kStagingBytes = 384 << 10;

  [[nodiscard]] bool ask_if_up() const;
  Descriptor open_socket(const NetworkSettings& settings);
  void bind_socket(int socket, const NetworkSettings& settings);
  [[nodiscard]] int send_on_one_path(std::span<Burst> bursts) const;

  Interface interface_;
  std::vector<Descriptor> sockets_;
  std::vector<std::uint16_t> ports_;
  std::unique_ptr<std::byte[]> staging_ =
      std::make_unique_for_overwrite<std::byte[]>(kStagingBytes);
  bool segments_ = false;
  bool shares_subnet_;
  int blocked_socket_ = -1;
  int send_error_ = 0;
  bool was_up_ = false;
  std::chrono::steady_clock::time_point asked_at_;
};

}  // namespace sennit::comm::udp
