#include "transport/roce/sender.h"

#include <algorithm>
#include <utility>

namespace sennit::transport::roce {
namespace {

/// With more outstanding, 24 bits could not tell a new packet from a duplicate.
constexpr Sequence kMaxOutstanding = 1 << 23;

}  // namespace

Sender::Sender(const Config& config, Bandwidth line_rate)
    : config_(config),
      writes_(config.initial_psn, config.sizes.payload),
      acknowledged_(config.initial_psn),
      next_(acknowledged_),
      ever_sent_(acknowledged_),
      congestion_(config.controller, line_rate) {}

DataHeader Sender::transmit(Instant now) {
  if (next_ == acknowledged_) waiting_since_ = now;
  const DataHeader header = writes_.header(next_, next_ < ever_sent_);
  ever_sent_ = std::max(ever_sent_, ++next_);

  last_sent_at_ = now;
  last_size_ = header.payload + config_.sizes.overhead;
  if (config_.controller.needs.acks) {
    in_flight_.add({now, static_cast<std::uint16_t>(last_size_),
                    header.payload == config_.sizes.payload, header.resend});
  }
  congestion_.advance(now);
  if (congestion_.limits().is_paced()) {
    congestion_.notify(now, &Controller::on_paced_send, last_size_);
  }
  update_pace();
  return header;
}

void Sender::handle_ack(Instant now, const Ack& ack) {
  const Sequence expected = unwrap(ack.expected, acknowledged_);
  if (failed() || expected < acknowledged_ || expected > ever_sent_) return;
  const std::int64_t arrived = expected - std::exchange(acknowledged_, expected);
  next_ = std::max(next_, expected);
  if (arrived > 0) timeouts_ = 0;
  if (arrived > 0 || ack.is_nak) waiting_since_ = now;
  if (arrived > 0 && config_.controller.needs.acks) {
    congestion_.notify(now, &Controller::on_ack, in_flight_.acknowledge(now, arrived, ack.marked));
    update_pace();
  }
  if (ack.is_nak) go_back(now);
}

void Sender::handle_cnp(Instant now) {
  congestion_.notify(now, &Controller::on_cnp);
  update_pace();
}

void Sender::handle_notice(Instant now, double overload) {
  congestion_.notify(now, &Controller::on_notice, overload);
  update_pace();
}

void Sender::handle_timeout(Instant now) {
  congestion_.advance(now);
  update_pace();
  if (deadline() > now) return;
  ++timeouts_;
  go_back(now);
}

Instant Sender::next_timeout(Instant now) const {
  if (!has_packet() || is_ready(now)) return deadline();
  return std::min(
      {deadline(), paced_until_ > now ? paced_until_ : kNever, congestion_.limits().timer});
}

std::optional<std::uint64_t> Sender::poll_completion() {
  if (writes_.empty() || writes_.end_of_oldest(1) > acknowledged_) return std::nullopt;
  return writes_.pop();
}

bool Sender::has_packet() const {
  return next_ < std::min(writes_.end(), acknowledged_ + kMaxOutstanding - 1) && !failed();
}

/// No timer runs until the resend has left, so a paused port uses up no retries.
Instant Sender::deadline() const {
  return next_ == acknowledged_ || failed() ? kNever
                                            : waiting_since_ + config_.rto_after(timeouts_);
}

void Sender::go_back(Instant now) {
  next_ = acknowledged_;
  if (in_flight_.bytes() == 0) return;
  congestion_.notify(now, &Controller::on_loss, in_flight_.clear());
  update_pace();
}

/// The gap follows the present rate, so that a rise shortens a gap that has already begun.
void Sender::update_pace() {
  const Controller::Limits& limits = congestion_.limits();
  paced_until_ = last_sent_at_;
  if (limits.is_paced()) paced_until_ += pacing_gap(last_size_, limits.bits_per_second);
}

}  // namespace sennit::transport::roce
