#pragma once

#include <deque>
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
  /// It goes from the listening port to the path's port at the peer, where nothing reads it.
  bool is_reversed = false;
  transport::Psn cumulative = 0;  // For a probe's reply.
};

/// The packets that wait for one plane. They are encoded only as they are sent, because the memory
/// that a waiting packet names may be handed back meanwhile.
class Outbox {
 public:
  /// A datagram. Its first and last parts lie together in the room that its encoder was given.
  struct Encoded {
    std::array<std::span<const std::byte>, 3> parts;
    int path;
    SocketAddress to;
    /// Its place among the packets that wait.
    std::size_t index = 0;

    [[nodiscard]] std::size_t staged() const { return parts[0].size() + parts[2].size(); }
    [[nodiscard]] std::size_t size() const { return staged() + parts[1].size(); }
  };

  void push(const OutgoingPacket& outgoing) { waiting_.push_back(outgoing); }

  [[nodiscard]] std::size_t size() const { return waiting_.size(); }

  /// Sends what the sockets will take. `encode(packet, room)` gives nothing for a packet that is no
  /// longer wanted.
  template <class Encode>
  void flush(Plane& plane, Encode encode) {
    while (!waiting_.empty() && plane.blocked_socket() < 0) {
      encoded_.clear();
      std::size_t taken = 0;
      for (std::span<std::byte> room = plane.staging();
           taken < waiting_.size() && room.size() >= Burst::kMaxBytes; ++taken) {
        const std::optional<Encoded> encoded = encode(waiting_[taken], room);
        if (!encoded) continue;
        encoded_.emplace_back(*encoded).index = taken;
        room = room.subspan(encoded->staged());
      }
      send(plane, taken);
    }
  }

 private:
  void send(Plane& plane, std::size_t taken);
  void add_burst(std::span<const Encoded> packets);
  [[nodiscard]] std::size_t burst_length(std::size_t first) const;

  std::deque<OutgoingPacket> waiting_;
  std::vector<Encoded> encoded_;
  std::vector<iovec> parts_;
  std::vector<Burst> bursts_;
  /// For each burst, its first packet's place among those that wait.
  std::vector<std::size_t> starts_;
};

}  // namespace sennit::comm::udp
