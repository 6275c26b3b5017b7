#pragma once

#include <vector>

#include "comm/net/net.h"
#include "comm/udp/card.h"

namespace sennit::comm::udp {

/// One thing that a messenger tells a peer. All that it has to tell at one time goes in one write,
/// since a datagram costs far more than its bytes do.
struct Record {
  enum class Kind : std::uint8_t {
    /// A message of `value` bytes begins. Its payload is written to its buffer after a credit.
    kLabel,
    /// The same, but its payload follows the record.
    kEager,
    /// The connection's receiver has buffers for this many messages in all.
    kCredit,
    /// The peer may have this many bytes in flight.
    kWindow,
    /// The connection is new, and is for the listener of this number.
    kOpen,
    kSenderClosed,
    kReceiverClosed,
    /// The rank needs nothing more of the peer.
    kGoodbye,
  };

  Kind kind = Kind::kGoodbye;
  std::uint8_t reserved = 0;
  std::uint16_t connection = 0;
  std::uint32_t reserved_too = 0;
  std::uint64_t value = 0;
  net::Tag tag;
};

/// The most that one write of records holds.
inline constexpr std::size_t kLongestBundle = kLongestEager + 1_KiB;

void append_record(std::vector<std::byte>& bundle, const Record& record,
                   std::span<const std::byte> payload);

/// Takes a record and its payload off the front of any bytes at all. False if they hold none.
bool take_record(std::span<const std::byte>& bundle, Record& record,
                 std::span<const std::byte>& payload);

/// A failure travels as a write of its text, whose immediate holds its status and the lost rank.
struct FailureNotice {
  static constexpr std::size_t kLongestText = 1000;

  static std::uint32_t immediate_of(const Failure& failure);
  static Failure read(std::uint32_t immediate, std::span<const std::byte> text);
};

}  // namespace sennit::comm::udp
