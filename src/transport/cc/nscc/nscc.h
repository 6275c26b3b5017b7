#pragma once

#include "sennit/plugin/controller.hpp"

namespace sennit::transport {

/// Network-signal congestion control (Ultra Ethernet 1.0 §3.6.13, adopted by MRC §8), with htsim's
/// constants. Delay says how much congestion there is, and a mark says that it is still there.
class Nscc final : public Controller {
 public:
  explicit Nscc(const Path& path);

  void on_ack(Instant now, const Ack& ack) override;
  void on_trim(Instant now, Bytes size, Bytes in_flight) override;
  void on_loss(Instant now, Bytes size) override;
  [[nodiscard]] Limits limits() const override { return {static_cast<Bytes>(cwnd_)}; }

  /// By how much `ack` would change `cwnd`, quick adapt aside. It overwrites this one's window.
  double change_of(double cwnd, Instant now, const Ack& ack);

 private:
  void respond(Instant now, const Ack& ack, Duration delay);
  Duration measure_delay(const Ack& ack);
  void average_in(Duration delay);
  /// True if the window was reset, or feedback from before the last reset is still coming.
  bool quick_adapt(Instant now, bool congested, Bytes in_flight);
  void increase_in_proportion(Bytes received, Duration delay);
  void decrease(Instant now);
  void apply_growth(Instant now);
  void set_cwnd(double cwnd);

  Bytes payload_;
  Bytes packet_;
  Bandwidth line_rate_;
  Duration nominal_rtt_;
  Duration target_;
  double scale_;  // This network's bandwidth-delay product, over that of the constants' network.

  Duration base_rtt_;  // The shortest that has been seen.
  double max_cwnd_;
  double cwnd_;
  double average_delay_ps_ = 0;

  double pending_growth_ = 0;  // Bytes squared: it is divided by the window when applied.
  Bytes received_since_growth_ = 0;
  Bytes received_without_delay_ = 0;
  Instant last_steady_growth_{};
  Instant last_decrease_ = Instant::min();

  Instant period_end_ = Instant::min();
  Bytes received_in_period_ = 0;
  Bytes stale_bytes_ = 0;  // Sent before the last quick adapt, and still unanswered.
  bool overloaded_in_period_ = false;
  bool switches_trim_;
};

}  // namespace sennit::transport
