#include "comm/udp/outbox.h"

#include <algorithm>

namespace sennit::comm::udp {
namespace {

/// A probe asks what becomes of a packet of its own size, so it goes alone.
bool goes_alone(const OutgoingPacket& packet) {
  return std::holds_alternative<transport::mrc::EndpointProbe>(packet.body);
}

bool is_only_cumulative(const OutgoingPacket& packet) {
  const auto* sack = std::get_if<transport::mrc::Sack>(&packet.body);
  return sack != nullptr && sack->bitmap_offset == 0 && sack->bitmap <= 1 &&
         !sack->trigger_was_marked && !sack->trigger_was_resend;
}

}  // namespace

void Outbox::push_sack(const OutgoingPacket& outgoing) {
  if (!waiting_.empty() && is_only_cumulative(waiting_.back()) &&
      waiting_.back().course.peer == outgoing.course.peer &&
      waiting_.back().course.queue_pair == outgoing.course.queue_pair) {
    waiting_.pop_back();
  }
  push(outgoing);
}

bool Outbox::may_join(std::size_t packet) const {
  return !runs_.empty() && runs_.back().room > 0 &&
         waiting_[packet].course == waiting_[runs_.back().first_packet].course &&
         !goes_alone(waiting_[packet]);
}

void Outbox::add(std::size_t packet, const Encoded& encoded, const std::byte* staged,
                 bool segments) {
  const std::size_t size = encoded.head + encoded.payload.size() + encoded.tail;
  if (may_join(packet) && size <= runs_.back().segment_size) {
    Run& run = runs_.back();
    bursts_.back().segment_size = static_cast<std::uint16_t>(run.segment_size);
    run.room = size < run.segment_size ? 0 : run.room - 1;
  } else {
    const std::size_t most = segments && !goes_alone(waiting_[packet])
                                 ? std::min(Burst::kMaxDatagrams, Burst::kMaxBytes / size)
                                 : 1;
    bursts_.push_back({encoded.path, *encoded.to});
    runs_.push_back({packet, parts_.size(), size, most - 1});
    end_of_part_ = nullptr;
  }
  bytes_ += size;
  add_part(staged, encoded.head);
  add_part(encoded.payload.data(), encoded.payload.size());
  add_part(staged + encoded.head, encoded.tail);
}

/// Parts that lie together go as one, since the kernel pays for each.
void Outbox::add_part(const std::byte* bytes, std::size_t size) {
  if (size == 0) return;
  if (bytes != end_of_part_) parts_.push_back({const_cast<std::byte*>(bytes), 0});
  parts_.back().iov_len += size;
  end_of_part_ = bytes + size;
}

std::size_t Outbox::send(Plane& plane, std::size_t end) {
  for (std::size_t i = 0; i < bursts_.size(); ++i) {
    const std::size_t last = i + 1 < runs_.size() ? runs_[i + 1].first_part : parts_.size();
    bursts_[i].parts = std::span(parts_).first(last).subspan(runs_[i].first_part);
  }
  if (const std::size_t sent = plane.send(bursts_); sent < bursts_.size())
    end = runs_[sent].first_packet;
  parts_.clear();
  bursts_.clear();
  runs_.clear();
  bytes_ = 0;
  return end;
}

}  // namespace sennit::comm::udp
