#pragma once

#include <chrono>

#include <sys/socket.h>

#include "comm/descriptor.h"
#include "comm/settings.h"
#include "comm/udp/plane.h"

namespace sennit::comm::udp {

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

  std::unique_ptr<AlignedBytes<kSlotBytes>[]> rooms_;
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

/// The sockets on one interface: one for each path.
class SocketPlane final : public Plane {
 public:
  /// `all` has every plane's interface, this one's included.
  SocketPlane(Interface own, std::span<const Interface> all, int paths,
              const NetworkSettings& settings);

  [[nodiscard]] int listener() const { return sockets_[0].get(); }
  /// The socket that had no room, or -1.
  [[nodiscard]] int blocked_socket() const {
    return is_blocked() ? sockets_[blocked_path_].get() : -1;
  }

  [[nodiscard]] int mtu() const;
  [[nodiscard]] Bytes receive_buffer() const;
  [[nodiscard]] bool is_up() override;
  std::size_t send(std::span<Burst> bursts) override;

  /// A destination whose host has said that nothing listens there, if there is one.
  [[nodiscard]] std::optional<SocketAddress> poll_refusal() const;

 private:
  [[nodiscard]] bool ask_if_up() const;
  Descriptor open_socket(const NetworkSettings& settings);
  void bind_socket(int socket, const NetworkSettings& settings);
  [[nodiscard]] int send_on_one_path(std::span<Burst> bursts) const;

  std::vector<Descriptor> sockets_;
  bool was_up_ = false;
  std::chrono::steady_clock::time_point asked_at_;
};

}  // namespace sennit::comm::udp
