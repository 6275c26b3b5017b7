#pragma once

#include <utility>

#include "core/ring.h"
#include "sennit/plugin/controller.hpp"

namespace sennit::transport::roce {

/// The packets that are on their way, oldest first. A sender keeps this record only for a
/// controller that needs acknowledgements.
class InFlight {
 public:
  struct SentPacket {
    Instant sent_at;
    std::uint16_t size = 0;
    bool is_full = false;
    bool is_resend = false;
  };

  [[nodiscard]] Bytes bytes() const { return bytes_; }

  void add(const SentPacket& sent) {
    packets_.push_back(sent);
    bytes_ += sent.size;
  }

  /// The oldest `count` have arrived. After going back, the sender may have fewer on record.
  Controller::Ack acknowledge(Instant now, std::int64_t count, bool marked) {
    Controller::Ack ack{.marked = marked};
    // Karn's rule: it is unclear which copy of a resent packet is answered.
    if (count <= packets_.size() && !packets_[count - 1].is_resend) {
      ack.rtt = now - packets_[count - 1].sent_at;
      ack.rtt_is_of_full_packet = packets_[count - 1].is_full;
    }
    for (; count > 0 && !packets_.empty(); --count, packets_.pop_front()) {
      ack.newly_received += packets_.front().size;
    }
    ack.in_flight = bytes_ -= ack.newly_received;
    return ack;
  }

  /// Gives up on them all, and returns their size.
  Bytes clear() {
    packets_.release();
    return std::exchange(bytes_, 0);
  }

 private:
  Ring<SentPacket> packets_;
  Bytes bytes_ = 0;
};

}  // namespace sennit::transport::roce
