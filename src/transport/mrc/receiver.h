#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/ring.h"
#include "transport/mrc/config.h"
#include "transport/write.h"

namespace sennit::transport::mrc {

/// Receiving half of one multipath connection. Payload is placed in whatever order it comes; only
/// immediates wait for the holes before them. After any call, poll until nothing is left.
class Receiver {
 public:
  explicit Receiver(const Config& config);

  /// True if the payload is new, and so must be placed.
  bool handle_data(Instant now, const DataHeader& header, Entropy entropy, bool marked);

  /// Whether the packet has arrived before.
  [[nodiscard]] bool holds(Psn psn) const;

  [[nodiscard]] Psn cumulative() const { return to_psn(expected_ - 1); }

  [[nodiscard]] bool has_sack(Instant now) const { return sack_due_ <= now; }
  Sack take_sack(Instant now);

  /// The way back for a SACK: a path that has just been seen to work.
  [[nodiscard]] Entropy reply_entropy() const { return trigger_.entropy; }

  std::optional<Immediate> poll_immediate();

  [[nodiscard]] Instant next_timeout() const { return sack_due_; }

 private:
  /// The latest arrival, which the next SACK answers.
  struct Trigger {
    Sequence sequence = 0;
    Instant at;
    Entropy entropy{};
    bool marked = false;
    bool resend = false;
  };

  static constexpr Sequence kNone = std::numeric_limits<Sequence>::max();

  /// Arrivals that no SACK has reported, and that fit one bitmap.
  struct Unreported {
    Sequence lowest = kNone;
    Sequence highest = 0;
    Instant due = kNever;

    void forget_before(Sequence first);
  };

  bool record(Sequence sequence);
  void note_unreported(Instant now, Sequence sequence);
  Sequence forget_reported(Sequence first);
  [[nodiscard]] std::uint64_t bits_from(Sequence first) const;

  const Config& config_;
  Sequence expected_;  // The first hole.
  Sequence highest_;
  // One bit a packet, from the word that holds `expected_`. Empty while there are no holes.
  Ring<std::uint64_t> arrived_;

  Bytes received_bytes_ = 0;
  Bytes unreported_bytes_ = 0;
  Unreported latest_;
  std::vector<Unreported> earlier_;  // Empty unless arrivals lie far apart, as resends do.
  Instant sack_due_ = kNever;
  Trigger trigger_;

  // Writes whose last packet overtook others. Each is owed another SACK when the holes close.
  Ring<Sequence> owed_;
  std::map<Sequence, Immediate> immediates_;
};

}  // namespace sennit::transport::mrc
