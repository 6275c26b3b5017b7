#include "transport/roce/receiver.h"

#include <algorithm>
#include <utility>

namespace sennit::transport::roce {

bool Receiver::handle_data(Instant now, const DataHeader& header, bool marked) {
  const ControllerType::Signals& needs = config_.controller.needs;
  if (marked && needs.cnps) cnp_due_ = std::max(now, next_cnp_allowed_);
  latest_was_marked_ = marked;
  ended_.reset();

  const Sequence sequence = unwrap(header.psn, expected_);
  if (sequence > expected_) {
    // A gap is reported once. If that NAK or the resend is lost, only the sender's timeout mends
    // it.
    if (gap_ == Gap::kNone) {
      gap_ = Gap::kSeen;
      ack_due_ = now;
    }
    return false;
  }

  const bool is_new = sequence == expected_;
  if (is_new) {
    ++expected_;
    gap_ = Gap::kNone;
    if (header.last && !header.resend) ended_ = header.message_number;
  }
  unacknowledged_bytes_ += header.payload;
  // Holding an acknowledgement back would blur the round trip and the marks that it reports.
  const bool at_once =
      needs.acks || header.ack_request || unacknowledged_bytes_ >= config_.ack_bytes;
  ack_due_ = std::min(ack_due_, at_once ? now : now + config_.ack_delay);
  return is_new;
}

std::optional<Ack> Receiver::poll_ack(Instant now) {
  if (ack_due_ > now) return std::nullopt;
  ack_due_ = kNever;
  unacknowledged_bytes_ = 0;
  const bool is_nak = gap_ == Gap::kSeen;
  if (is_nak) gap_ = Gap::kReported;
  return Ack{to_psn(expected_), is_nak, latest_was_marked_, std::exchange(ended_, std::nullopt)};
}

std::optional<Cnp> Receiver::poll_cnp(Instant now) {
  if (cnp_due_ > now) return std::nullopt;
  cnp_due_ = kNever;
  next_cnp_allowed_ = now + config_.controller.setup.cnp_interval;
  return Cnp{};
}

}  // namespace sennit::transport::roce
