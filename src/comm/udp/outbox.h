#pragma once

#include <vector>

#include "comm/udp/plane.h"
#include "transport/mrc/codec.h"

namespace sennit::comm::udp {

/// A packet on its way to a socket.
struct OutgoingPacket {
  int peer = 0;
  std::uint8_t queue_pair = 0;
  Entropy entropy{};
  transport::mrc::FrameBody body;
};

/// The packets that wait for one plane. They are encoded only as they are sent, because the memory
/// that a waiting packet names may be handed back meanwhile.
class Outbox {
 public:
  struct Encoded {
    transport::mrc::Framing framing;
    std::span<const std::byte> payload;
    int path;
    SocketAddress to;

    [[nodiscard]] std::size_t size() const {
      return framing.head_size + payload.size() + framing.tail_size;
    }
  };

  void push(const OutgoingPacket& outgoing) { waiting_.push_back(outgoing); }

  /// The socket that had no room, or -1.
  [[nodiscard]] int blocked_socket() const { return blocked_socket_; }
  void unblock() { blocked_socket_ = -1; }

  /// Sends what the sockets will take. `encode` gives nothing for a packet that is no longer
  /// wanted.
  template <class Encode>
  void flush(Plane& plane, Encode encode) {
    if (waiting_.empty() || blocked_socket_ >= 0) return;
    encoded_.clear();
    std::erase_if(waiting_, [&](const OutgoingPacket& outgoing) {
      const std::optional<Encoded> encoded = encode(outgoing);
      if (encoded) encoded_.push_back(*encoded);
      return !encoded;
    });
    send(plane);
  }

 private:
  void send(Plane& plane);
  [[nodiscard]] std::size_t burst_length(std::size_t first) const;

  std::vector<OutgoingPacket> waiting_;
  std::vector<Encoded> encoded_;
  std::vector<iovec> parts_;
  std::vector<Burst> bursts_;
  int blocked_socket_ = -1;
};

}  // namespace sennit::comm::udp
