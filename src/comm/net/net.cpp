#include "comm/net/net.h"

#include <algorithm>

#include "sennit/units.hpp"

namespace sennit::comm::net {
namespace {

/// A smaller share takes less time than waking a thread does.
constexpr std::size_t kSmallestShare = 128 << 10;
/// Shares hold whole elements of any type, and whole cache lines.
constexpr std::size_t kShareUnit = 4096;

}  // namespace

void post(Net& net, const Message& message, Request& request) {
  const std::size_t size = message.bytes.size();
  const std::size_t lanes = std::clamp<std::size_t>(size / kSmallestShare, 1, net.lanes());
  const std::size_t share =
      std::min(ceil_div(size, lanes * kShareUnit) * kShareUnit, kLongestMessage);
  const Tag tag{message.signature, size};
  std::optional<Sum> sum = message.sum;
  std::span<std::byte> left = message.bytes;
  std::size_t index = 0;
  do {
    const Connection connection{message.peer, message.channel,
                                static_cast<std::uint8_t>(index++ % lanes)};
    const std::span<std::byte> part = left.first(std::min(share, left.size()));
    message.sending ? net.isend(connection, part, tag, request)
                    : net.irecv(connection, part, tag, request, sum);
    left = left.subspan(part.size());
    if (sum) sum->own += part.size();
  } while (!left.empty());
}

}  // namespace sennit::comm::net
