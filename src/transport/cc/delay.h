#pragma once

#include "transport/cc/congestion_control.h"

namespace sennit::transport {

/// Congestion control for networks that neither mark nor trim: it holds queueing delay at a target,
/// and backs off in proportion to loss. Marks and trims count too, where they come.
///
/// It decides once a round, from the round's shortest round trip. A queue delays every packet, but
/// a process that loses its core delays only some.
class DelayControl final : public Controller {
 public:
  struct Tuning {
    Duration target{};  // The queueing delay that it holds.
    Bytes first_cwnd = 0;
    Bytes max_cwnd = 0;
    /// If set, it holds what the receiver has room for, which may change at any time.
    const Bytes* receive_window = nullptr;
    /// The target is at least this share of the base round trip.
    double target_rtts = 0;
  };

  DelayControl(const Path& path, const Tuning& tuning);

  void on_ack(Instant now, const Ack& ack) override;
  void on_loss(Instant now, Bytes size) override;
  [[nodiscard]] Limits limits() const override;

 private:
  struct Round {
    Instant start = kNever;
    Duration shortest_rtt = Duration::max();
    Bytes received = 0;
    Bytes marked = 0;
    Bytes lost = 0;
    bool filled_window = false;
  };

  /// The share of the window that this round's signals call on it to give up.
  [[nodiscard]] double cut() const;
  void end_round(Instant now);
  void set_cwnd(Bytes cwnd);

  Bytes packet_;
  Duration least_target_;
  double target_rtts_;
  Duration target_;
  Bytes max_cwnd_;
  const Bytes* receive_window_;
  Duration base_rtt_;
  Duration latest_rtt_;
  Bytes cwnd_ = 0;
  bool starting_ = true;  // The window doubles each round trip until the first sign of congestion.
  Round round_;
};

/// The controller with a tuning of the caller's, for a path whose line rate is unknown.
ControllerConfig delay_controller(const Controller::Path& path, const DelayControl::Tuning& tuning);

}  // namespace sennit::transport
