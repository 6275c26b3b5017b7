#pragma once

#include <cstdint>
#include <utility>

#include "core/ring.h"
#include "transport/mrc/path_set.h"
#include "transport/psn.h"

namespace sennit::transport::mrc {

/// A sender's record of each packet from the first unacknowledged one on.
class InFlight {
 public:
  enum class State : std::uint8_t { kSent, kLost, kArrived };

  /// A packet's latest transmission.
  struct SentPacket {
    Instant sent_at;
    Entropy entropy;
    std::uint16_t index;
    State state;
    std::uint8_t resends;  // Stops at its largest value.

    [[nodiscard]] Path path() const { return {entropy, index}; }
  };

  explicit InFlight(Sequence first) : begin_(first), first_try_(first) {}

  [[nodiscard]] Sequence begin() const { return begin_; }
  [[nodiscard]] Sequence end() const { return begin_ + packets_.size(); }
  [[nodiscard]] bool contains(Sequence sequence) const {
    return sequence >= begin_ && sequence < end();
  }
  [[nodiscard]] const SentPacket& operator[](Sequence sequence) const {
    return packets_[sequence - begin_];
  }

  /// The packet that has been on its way the longest, or end().
  [[nodiscard]] Sequence oldest() const {
    if (resent_.empty()) return first_try_;
    const bool first_try_is_older =
        first_try_ < end() && (*this)[first_try_].sent_at <= resent_.front().at;
    return first_try_is_older ? first_try_ : resent_.front().sequence;
  }

  [[nodiscard]] bool has_lost() const { return !lost_.empty(); }
  [[nodiscard]] Sequence next_lost() const { return lost_.front(); }

  void reserve(std::int64_t packets) { packets_.reserve(packets); }

  void send_new(Instant now, Path path) {
    packets_.push_back({now, path.entropy, path.index, State::kSent, 0});
  }

  void resend_next_lost(Instant now, Path path) {
    const Sequence sequence = lost_.front();
    SentPacket& sent = packets_[sequence - begin_];
    const auto resends = static_cast<std::uint8_t>(std::min(sent.resends + 1, UINT8_MAX));
    sent = {now, path.entropy, path.index, State::kSent, resends};
    resent_.push_back({sequence, now});
    settle();
  }

  void mark_lost(Sequence sequence) {
    packets_[sequence - begin_].state = State::kLost;
    lost_.push_back(sequence);
    settle();
  }

  /// Follow any number of these with forget_before().
  void mark_arrived(Sequence sequence) { packets_[sequence - begin_].state = State::kArrived; }

  void forget_before(Sequence sequence) {
    if (sequence > begin_) packets_.pop_front(sequence - std::exchange(begin_, sequence));
    settle();
  }

  /// Frees all memory. Nothing is in flight.
  void release() { *this = InFlight(begin_); }

 private:
  struct Resend {
    Sequence sequence = 0;
    Instant at;
  };

  [[nodiscard]] bool is(Sequence sequence, State state) const {
    return sequence >= begin_ && (*this)[sequence].state == state;
  }

  /// Drops what is out of date from the front of each order, so that the fronts are always true.
  void settle() {
    first_try_ = std::max(first_try_, begin_);
    while (first_try_ < end() &&
           (!is(first_try_, State::kSent) || (*this)[first_try_].resends > 0)) {
      ++first_try_;
    }
    while (!lost_.empty() && !is(lost_.front(), State::kLost)) lost_.pop_front();
    for (; !resent_.empty(); resent_.pop_front()) {
      const auto [sequence, at] = resent_.front();
      if (is(sequence, State::kSent) && (*this)[sequence].sent_at == at) break;
    }
  }

  Sequence begin_;
  Sequence first_try_;  // The lowest packet that is still on its first transmission, or end().
  Ring<SentPacket> packets_;
  Ring<Sequence> lost_;
  Ring<Resend> resent_;
};

}  // namespace sennit::transport::mrc
