#pragma once

#include <utility>

#include "core/ring.h"
#include "sennit/plugin/controller.hpp"

namespace sennit::transport::roce {

/// The packets that are on their way, oldest first. A sender keeps this record only for a
/// controller that needs acknowledgements.
class InFlight {
 public:
  struct Trip {
    Instant sent_at;
    std::uint16_t size = 0;
    bool is_full = false;
    bool is_resend = false;
  };

  [[nodiscard]] Bytes bytes() const { return bytes_; }

  void add(const Trip& trip) {
    trips_.push_back(trip);
    bytes_ += trip.size;
  }

  /// The oldest `count` have arrived. After going back, the sender may have fewer on record.
  Controller::Ack acknowledge(Instant now, std::int64_t count, bool marked) {
    Controller::Ack ack{.marked = marked};
    // Karn's rule: it is unclear which copy of a resent packet is answered.
    if (count <= trips_.size() && !trips_[count - 1].is_resend) {
      ack.rtt = now - trips_[count - 1].sent_at;
      ack.rtt_is_of_full_packet = trips_[count - 1].is_full;
    }
    for (; count > 0 && !trips_.empty(); --count, trips_.pop_front()) {
      ack.newly_received += trips_.front().size;
    }
    ack.in_flight = bytes_ -= ack.newly_received;
    return ack;
  }

  /// Gives up on them all, and returns their size.
  Bytes clear() {
    trips_.release();
    return std::exchange(bytes_, 0);
  }

 private:
  Ring<Trip> trips_;
  Bytes bytes_ = 0;
};

}  // namespace sennit::transport::roce
