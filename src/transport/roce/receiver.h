#pragma once

#include <optional>

#include "transport/roce/config.h"
#include "transport/write.h"

namespace sennit::transport::roce {

/// Receiving half of one queue pair. It takes only the next packet in order. After any call, and
/// at next_timeout(), poll for both kinds of reply.
class Receiver {
 public:
  explicit Receiver(const Config& config) : config_(config), expected_(config.initial_psn) {}

  /// True if the payload is new, and so must be placed.
  bool handle_data(Instant now, const DataHeader& header, bool marked);

  std::optional<Ack> poll_ack(Instant now);
  std::optional<Cnp> poll_cnp(Instant now);
  [[nodiscard]] Instant next_timeout() const { return std::min(ack_due_, cnp_due_); }

 private:
  enum class Gap : std::uint8_t { kNone, kSeen, kReported };

  const Config& config_;
  Sequence expected_;
  Bytes unacknowledged_bytes_ = 0;
  Instant ack_due_ = kNever;
  Instant cnp_due_ = kNever;
  Instant next_cnp_allowed_{};
  Gap gap_ = Gap::kNone;
  bool latest_was_marked_ = false;
  std::optional<std::uint16_t> ended_;  // As Ack::ends_message.
};

}  // namespace sennit::transport::roce
