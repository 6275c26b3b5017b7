#include "comm/udp/outbox.h"

namespace sennit::comm::udp {

void Outbox::send(Plane& plane, std::size_t taken) {
  parts_.clear();
  parts_.reserve(encoded_.size() * Encoded{}.parts.size());  // Bursts point into it.
  bursts_.clear();
  starts_.clear();
  for (std::size_t first = 0, length = 0; first < encoded_.size(); first += length) {
    length = plane.segments() ? burst_length(first) : 1;
    add_burst(std::span(encoded_).subspan(first, length));
  }

  if (const std::size_t done = plane.send(bursts_); done < bursts_.size()) taken = starts_[done];
  waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(taken));
}

/// Parts that lie together go as one, since the kernel pays for each.
void Outbox::add_burst(std::span<const Encoded> packets) {
  const std::size_t first_part = parts_.size();
  const std::byte* end = nullptr;
  for (const Encoded& packet : packets) {
    for (const std::span<const std::byte> part : packet.parts) {
      if (part.empty()) continue;
      if (part.data() != end) parts_.push_back({const_cast<std::byte*>(part.data()), 0});
      parts_.back().iov_len += part.size();
      end = part.data() + part.size();
    }
  }
  bursts_.push_back({packets[0].path, packets[0].to, std::span(parts_).subspan(first_part),
                     static_cast<std::uint16_t>(packets.size() > 1 ? packets[0].size() : 0)});
  starts_.push_back(packets[0].index);
}

std::size_t Outbox::burst_length(std::size_t first) const {
  const auto is_probe = [&](const Encoded& packet) {
    return std::holds_alternative<transport::mrc::EndpointProbe>(waiting_[packet.index].body);
  };
  // A probe asks what becomes of a packet of its own size, so it goes alone.
  const Encoded& leader = encoded_[first];
  if (is_probe(leader)) return 1;
  const std::size_t size = leader.size();
  const std::size_t most =
      std::min({encoded_.size() - first, Burst::kMaxDatagrams, Burst::kMaxBytes / size});
  std::size_t length = 1;
  for (; length < most && encoded_[first + length - 1].size() == size; ++length) {
    const Encoded& next = encoded_[first + length];
    if (next.to != leader.to || next.path != leader.path || next.size() > size || is_probe(next))
      break;
  }
  return length;
}

}  // namespace sennit::comm::udp
