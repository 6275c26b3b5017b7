#pragma once

#include <optional>

#include "transport/roce/config.h"
#include "transport/roce/in_flight.h"
#include "transport/write.h"

namespace sennit::transport::roce {

/// Sending half of one queue pair: go-back-N, within whatever rate and window its controller sets.
/// `now` never decreases.
class Sender {
 public:
  /// `config` outlives the sender.
  Sender(const Config& config, Bandwidth line_rate);

  void post(const Write& write) { writes_.push(write); }

  [[nodiscard]] bool is_ready(Instant now) const {
    return has_packet() && paced_until_ <= now && window_has_room();
  }
  DataHeader transmit(Instant now);

  void handle_ack(Instant now, const Ack& ack);
  void handle_cnp(Instant now);
  void handle_notice(Instant now, double overload);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant next_timeout(Instant now) const;

  /// The id of the next write that the peer holds in full. They come in posting order.
  std::optional<std::uint64_t> poll_completion();

  /// Whether the sender has run out of retries, after which it sends nothing.
  [[nodiscard]] bool failed() const { return timeouts_ > config_.retries; }

 private:
  [[nodiscard]] bool has_packet() const;
  [[nodiscard]] bool window_has_room() const {
    return in_flight_.bytes() + config_.sizes.full_packet() <= congestion_.limits().cwnd;
  }
  [[nodiscard]] Instant deadline() const;
  void go_back(Instant now);
  void update_pace();

  const Config& config_;
  WriteQueue writes_;
  Sequence acknowledged_;  // Each of these three is one past the last packet of its kind.
  Sequence next_;
  Sequence ever_sent_;
  Instant waiting_since_{};
  int timeouts_ = 0;

  Instant paced_until_{};
  Instant last_sent_at_{};
  Bytes last_size_ = 0;
  CongestionControl congestion_;
  InFlight in_flight_;
};

}  // namespace sennit::transport::roce
