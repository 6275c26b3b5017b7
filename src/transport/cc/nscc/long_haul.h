#pragma once

#include "transport/cc/nscc/nscc.h"

namespace sennit::transport {

/// NSCC for a connection between sites, which may meet two kinds of queue. Delay tells them apart.
///
/// A site's own queues hold microseconds. Against a target that followed its own round trip, the
/// connection would never yield there, and would starve local ones. So it moves its window by as
/// many bytes as NSCC would move that of a local connection at the same rate. Both then come to
/// rest at the same rate, each in its own time. This is Uno's idea (SC 2025).
///
/// A border router's queue holds about a round trip, and feedback is a round trip old. There the
/// window follows the share of marks, and under overload drops at once to what was delivered. Trims
/// alone take it no lower than a burst's own size, or half the flight of a longer transfer.
class LongHaulNscc final : public Controller {
 public:
  /// `path.long_haul` is set.
  explicit LongHaulNscc(const Path& path);

  void on_ack(Instant now, const Ack& ack) override;
  void on_trim(Instant now, Bytes size, Bytes in_flight) override;
  void on_loss(Instant now, Bytes size) override;
  void on_notice(Instant now, double overload) override;
  void on_timer(Instant due) override;
  [[nodiscard]] Limits limits() const override {
    return {static_cast<Bytes>(cwnd_), bits_per_second_, paced_until_};
  }

 private:
  /// A stretch of time over which the rate of delivery is measured.
  struct Sample {
    Instant start = kNever;
    Instant end{};  // Its latest feedback.
    Bytes received = 0;
    Bytes answered = 0;  // Received or trimmed.
    bool overloaded = false;
  };

  [[nodiscard]] double change_in_site(Instant now, Ack ack);
  [[nodiscard]] double change_at_border(const Ack& ack) const;
  void pace_resends(Instant now);
  void extend_sample(Instant now, Bytes received, Bytes answered, Bytes in_flight);
  [[nodiscard]] bool is_pause(Duration silence) const;
  void judge_sample(Bytes in_flight);
  void set_cwnd(double cwnd);

  Path path_;
  Nscc local_;
  double bdp_;
  double cwnd_;
  Duration delay_{};       // The latest in queues.
  Bytes stale_bytes_ = 0;  // Sent before the window last dropped, so their marks are stale.
  Bytes received_without_delay_ = 0;
  Sample sample_;
  Instant next_notice_{};
  Bytes trimmed_flight_ = 0;      // The largest since trims last began, or 0 once it has drained.
  Instant paced_until_ = kNever;  // After a trim.
  double bits_per_second_;
  double least_cwnd_ = 0;  // No sample that starts by `least_until_` drops the window below it.
  Instant least_until_ = Instant::min();
};

}  // namespace sennit::transport
