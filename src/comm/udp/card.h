#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "comm/udp/ip.h"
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

/// All that others need in order to reach a rank, as NCCL's listen() handle is.
struct Card {
  struct Port {
    IpAddress address;
    int mtu = 0;
    /// Its source ports. It listens at the first.
    std::vector<std::uint16_t> ports;
  };

  Keys keys;
  Bytes receive_buffer = 0;
  /// Empty if the rank does not encrypt.
  std::string public_key;
  std::vector<Port> planes;

  [[nodiscard]] std::string write() const;
  /// Takes any bytes at all.
  static std::optional<Card> read(std::string_view bytes);
};

}  // namespace sennit::comm::udp
