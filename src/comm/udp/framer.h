#pragma once

#include <sennit/sennit.h>

#include "comm/udp/outbox.h"
#include "comm/udp/roster.h"

namespace sennit::comm::udp {

/// Turns an endpoint's packets into datagrams, sealed or plain, and back.
class Framer {
 public:
  /// What the packets of one course share, which is worked out once for a run of them.
  struct Encoder {
    Course course;
    int path = 0;
    SocketAddress to;
    transport::mrc::Frame frame;
    transport::mrc::FlowCodec codec;
    /// Null if encryption is off.
    Sealer* sealer = nullptr;
  };

  /// The same for the datagrams of one arrival.
  struct Decoder {
    int plane;
    SocketAddress from;
    transport::mrc::FlowCodec codec;
    /// The peer that is known to send from there, if any, and the path that its port stands for.
    int peer = -1;
    std::uint32_t path = 0;
  };

  /// Who sent a packet that has shown itself to be a peer's.
  struct Origin {
    int peer;
    std::uint8_t queue_pair;
    Entropy entropy;
  };

  Framer(Roster& roster, sennit_counters& counters) : roster_(roster), counters_(counters) {}

  /// The most that a datagram adds to a data packet's payload.
  [[nodiscard]] Bytes framing() const;

  /// Sets the encoder up for a course.
  void aim(Encoder& encoder, const Course& course);
  /// Encodes the encoder's frame.
  static Outbox::Encoded encode(Encoder& encoder, std::span<const std::byte> payload,
                                std::span<std::byte> room);

  [[nodiscard]] Decoder decoder_for(int plane, const SocketAddress& from) const;
  /// Counts a datagram that is neither sound nor trimmed.
  transport::mrc::Decoded decode(Decoder& decoder, std::span<std::byte> datagram);
  /// Counts a packet that is no peer's, and returns false for it.
  bool find_origin(Decoder& decoder, const transport::mrc::Frame& frame, Origin& origin);

 private:
  std::optional<std::span<const std::byte>> unseal(const Decoder& decoder,
                                                   std::span<std::byte> datagram);
  transport::mrc::Decoded decode_sealed(const Decoder& decoder, std::span<std::byte> datagram);
  transport::mrc::Decoded decode_plain(Decoder& decoder, std::span<const std::byte> datagram);
  /// These two give -1 if it is no peer's.
  [[nodiscard]] int peer_of(std::uint32_t queue_pair) const;
  [[nodiscard]] int peer_of(const transport::mrc::Frame& frame) const;

  Roster& roster_;
  sennit_counters& counters_;
};

/// Whether it travels on, and names, the path of the packet that it answers.
bool echoes_entropy(const transport::mrc::FrameBody& body);

}  // namespace sennit::comm::udp
