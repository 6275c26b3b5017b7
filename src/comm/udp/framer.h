#pragma once

#include <sennit/sennit.h>

#include "comm/udp/outbox.h"
#include "comm/udp/roster.h"

namespace sennit::comm::udp {

/// Turns an endpoint's packets into datagrams, sealed or plain, and back.
class Framer {
 public:
  /// A packet that has shown itself to be a peer's.
  struct Received {
    int peer;
    std::uint8_t queue_pair;
    Entropy entropy;
    transport::mrc::Decoded decoded;
  };

  Framer(Roster& roster, sennit_counters& counters) : roster_(roster), counters_(counters) {}

  /// The most that a datagram adds to a data packet's payload.
  [[nodiscard]] Bytes framing() const;

  Outbox::Encoded encode(const OutgoingPacket& outgoing, std::span<const std::byte> payload,
                         std::span<std::byte> room);

  /// Counts a datagram for which it returns nothing.
  std::optional<Received> decode(int plane, const Arrival& arrival, std::span<std::byte> datagram);

 private:
  std::optional<transport::mrc::Decoded> unseal(int plane, const Arrival& arrival,
                                                std::span<std::byte> datagram);
  std::optional<transport::mrc::Decoded> decode_plain(int plane, const Arrival& arrival,
                                                      std::span<const std::byte> datagram);
  [[nodiscard]] std::optional<int> peer_of(std::uint32_t queue_pair) const;
  [[nodiscard]] std::optional<int> peer_of(const transport::mrc::Frame& frame) const;

  Roster& roster_;
  sennit_counters& counters_;
};

/// Whether it travels on, and names, the path of the packet that it answers.
bool echoes_entropy(const transport::mrc::FrameBody& body);

}  // namespace sennit::comm::udp
