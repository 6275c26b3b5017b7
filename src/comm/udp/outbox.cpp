#include "comm/udp/outbox.h"

namespace sennit::comm::udp {
namespace {

/// A packet's head, payload and tail.
constexpr std::size_t kPartsOfAPacket = 3;

}  // namespace

void Outbox::send(Plane& plane) {
  parts_.clear();
  for (Encoded& packet : encoded_) {
    parts_.push_back({packet.framing.head.data(), packet.framing.head_size});
    parts_.push_back({const_cast<std::byte*>(packet.payload.data()), packet.payload.size()});
    parts_.push_back({packet.framing.tail.data(), packet.framing.tail_size});
  }
  bursts_.clear();
  for (std::size_t first = 0, length = 0; first < encoded_.size(); first += length) {
    length = plane.segments() ? burst_length(first) : 1;
    const Encoded& packet = encoded_[first];
    bursts_.push_back({packet.path, packet.to,
                       std::span(parts_).subspan(first * kPartsOfAPacket, length * kPartsOfAPacket),
                       static_cast<std::uint16_t>(length > 1 ? packet.size() : 0)});
  }

  const std::size_t done = plane.send(bursts_);
  if (done == bursts_.size()) return waiting_.clear();
  blocked_socket_ = plane.socket_of(bursts_[done].path);
  const std::ptrdiff_t parts_sent = bursts_[done].parts.data() - parts_.data();
  waiting_.erase(waiting_.begin(), waiting_.begin() + parts_sent / std::ptrdiff_t{kPartsOfAPacket});
}

std::size_t Outbox::burst_length(std::size_t first) const {
  // A probe asks what becomes of a packet of its own size, so it goes alone.
  if (std::holds_alternative<transport::mrc::EndpointProbe>(waiting_[first].body)) return 1;
  const std::size_t size = encoded_[first].size();
  const std::size_t most =
      std::min({encoded_.size() - first, Burst::kMaxDatagrams, Burst::kMaxBytes / size});
  std::size_t length = 1;
  for (; length < most && encoded_[first + length - 1].size() == size; ++length) {
    const OutgoingPacket& next = waiting_[first + length];
    if (next.peer != waiting_[first].peer || next.entropy != waiting_[first].entropy ||
        encoded_[first + length].size() > size) {
      break;
    }
  }
  return length;
}

}  // namespace sennit::comm::udp
