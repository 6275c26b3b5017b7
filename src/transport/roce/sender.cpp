#include "transport/roce/sender.h"

#include <algorithm>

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
      ever_sent_(acknowledged_) {
  if (config.dcqcn) dcqcn_.emplace(*config.dcqcn, line_rate);
}

DataHeader Sender::transmit(Instant now) {
  if (next_ == acknowledged_) waiting_since_ = now;
  const DataHeader header = writes_.header(next_, next_ < ever_sent_);
  ever_sent_ = std::max(ever_sent_, ++next_);

  last_sent_at_ = now;
  last_size_ = header.payload + config_.sizes.overhead;
  if (dcqcn_) {
    dcqcn_->advance(now);
    dcqcn_->on_sent(last_size_);
    update_pace(now);
  }
  return header;
}

void Sender::handle_ack(Instant now, const Ack& ack) {
  const Sequence expected = unwrap(ack.expected, acknowledged_);
  if (failed() || expected < acknowledged_ || expected > ever_sent_) return;
  if (expected > acknowledged_) timeouts_ = 0;
  if (expected > acknowledged_ || ack.is_nak) waiting_since_ = now;
  acknowledged_ = expected;
  next_ = ack.is_nak ? expected : std::max(next_, expected);
}

void Sender::handle_cnp(Instant now) {
  if (!dcqcn_) return;
  dcqcn_->advance(now);
  dcqcn_->on_cnp(now);
  update_pace(now);
}

void Sender::handle_notice(Instant now, double overload) {
  if (!dcqcn_) return;
  dcqcn_->advance(now);
  dcqcn_->on_notice(now, overload);
  update_pace(now);
}

void Sender::handle_timeout(Instant now) {
  if (dcqcn_) update_pace(now);
  if (deadline() > now) return;
  ++timeouts_;
  next_ = acknowledged_;
}

Instant Sender::next_timeout(Instant now) const {
  if (!has_packet() || paced_until_ <= now) return deadline();
  return std::min({deadline(), paced_until_, dcqcn_->next_change()});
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
                                            : waiting_since_ + config_.wait_after(timeouts_);
}

/// From the present rate, so that a rise shortens a gap that has already begun.
void Sender::update_pace(Instant now) {
  dcqcn_->advance(now);
  const double gap_ps = dcqcn_->is_limiting()
                            ? 8e12 * static_cast<double>(last_size_) / dcqcn_->bits_per_second()
                            : 0;
  paced_until_ = last_sent_at_ + Duration(static_cast<std::int64_t>(gap_ps));
}

}  // namespace sennit::transport::roce
