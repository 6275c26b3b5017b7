#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "comm/udp/ip.h"
#include "comm/udp/keyring.h"
#include "sennit/units.hpp"

namespace sennit::comm::udp {

/// What a packet must carry for a rank to accept it. They are random, but no secret from anyone who
/// can read the store.
struct Keys {
  /// Rank r's connections have the queue pairs from this + r x kQueuePairs on.
  std::uint32_t first_qp = 0;
  std::uint32_t remote_key = 0;
  std::uint16_t partition_key = 0;
};

/// No rank takes a longer message without a credit.
inline constexpr Bytes kLongestEager = 64_KiB;

/// All that others need in order to reach one lane of a rank.
struct Card {
  struct Port {
    IpAddress address;
    int mtu = 0;
    /// Its source ports. It listens at the first.
    std::vector<std::uint16_t> ports;
  };

  Keys keys;
  Bytes receive_buffer = 0;
  /// The longest message that it takes without a credit.
  Bytes eager_limit = 0;
  /// The digest of a ticket that its sockets give away once it has closed, as proof of that.
  Ticket identity{};
  /// Empty if the rank does not encrypt.
  std::string public_key;
  std::vector<Port> planes;

  [[nodiscard]] std::string write() const;
  /// Takes any bytes at all.
  static std::optional<Card> read(std::string_view bytes);
};

/// Throws a mismatch unless the two can talk. The names are for its message.
void require_agreement(std::string_view name, const Card& card, std::string_view other_name,
                       const Card& other);

}  // namespace sennit::comm::udp
