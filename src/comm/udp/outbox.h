#pragma once

#include <vector>

#include "comm/udp/plane.h"
#include "transport/mrc/codec.h"

namespace sennit::comm::udp {

/// Where a packet goes.
struct Course {
  int peer = -1;
  Entropy entropy{};
  std::uint8_t queue_pair = 0;
  /// It goes from the listening port to the path's port at the peer, where nothing reads it.
  bool is_reversed = false;

  bool operator==(const Course&) const = default;
};

/// A packet on its way to a socket.
struct OutgoingPacket {
  Course course;
  transport::mrc::FrameBody body;
  transport::Psn cumulative = 0;  // For a probe's reply.
};

/// The packets that wait for one plane. They are encoded only as they are sent, because the memory
/// that a waiting packet names may be handed back meanwhile.
class Outbox {
 public:
  /// A datagram. Its head and its tail lie together in the room that its encoder was given.
  struct Encoded {
    std::size_t head = 0;
    std::span<const std::byte> payload;
    std::size_t tail = 0;
    int path = 0;
    /// It is null for a packet that is no longer wanted.
    const SocketAddress* to = nullptr;
  };

  void push(const OutgoingPacket& outgoing) { waiting_.push_back(outgoing); }
  void push_data(const Course& course, const transport::DataHeader& header) {
    OutgoingPacket& outgoing = waiting_.emplace_back();
    outgoing.course = course;
    outgoing.body = header;
  }
  /// Takes the place of the packet before it, if that is a SACK that says nothing more.
  void push_sack(const OutgoingPacket& outgoing);

  [[nodiscard]] std::size_t size() const { return waiting_.size(); }

  /// Sends what the plane will take. `encode(packet, room)` gives an Encoded.
  template <class Encode>
  void flush(Plane& plane, Encode encode) {
    std::size_t done = 0;
    while (done < waiting_.size() && !plane.is_blocked()) {
      std::size_t next = done;
      std::span<std::byte> room = plane.staging();
      do {
        const Encoded encoded = encode(waiting_[next], room);
        if (encoded.to != nullptr) add(next, encoded, room.data(), plane.segments());
        room = room.subspan(encoded.head + encoded.tail);
        ++next;
      } while (next < waiting_.size() && room.size() >= Burst::kMaxBytes && !is_ripe(next));
      done = send(plane, next);
    }
    waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(done));
  }

 private:
  /// How a burst came about.
  struct Run {
    /// Its first packet's place among those that wait.
    std::size_t first_packet;
    std::size_t first_part;
    std::size_t segment_size;
    /// How many more datagrams it has room for.
    std::size_t room;
  };

  [[nodiscard]] bool may_join(std::size_t packet) const;
  /// Whether to send what is staged before this packet, while that is still in cache.
  [[nodiscard]] bool is_ripe(std::size_t packet) const {
    return bytes_ >= Burst::kMaxBytes / 2 && !may_join(packet);
  }
  void add(std::size_t packet, const Encoded& encoded, const std::byte* staged, bool segments);
  void add_part(const std::byte* bytes, std::size_t size);
  /// Returns the first packet that is not done with.
  std::size_t send(Plane& plane, std::size_t end);

  std::vector<OutgoingPacket> waiting_;
  std::vector<iovec> parts_;
  std::vector<Burst> bursts_;
  std::vector<Run> runs_;
  std::size_t bytes_ = 0;
  /// Where the burst's last part ends.
  const std::byte* end_of_part_ = nullptr;
};

}  // namespace sennit::comm::udp
