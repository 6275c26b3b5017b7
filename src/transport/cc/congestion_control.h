#pragma once

#include <algorithm>
#include <memory>

#include "sennit/plugin/controller.hpp"

namespace sennit::transport {

/// A controller as it is set up for the connections of one kind of path.
struct ControllerConfig {
  std::string_view name;
  ControllerType::Signals needs;
  ControllerType::Setup setup;
  Controller::Path path;
};

/// Lets the controller read its keys. Throws an InputError if what it sets up is unusable.
ControllerConfig configure_controller(const ControllerType& type, Settings& settings,
                                      const Controller::Path& path);

/// One and a half bandwidth-delay products, which is Ultra Ethernet's first and largest window.
constexpr Bytes max_cwnd(Bandwidth line_rate, Duration rtt, Bytes packet) {
  return std::max(bytes_in(rtt, line_rate) * 3 / 2, packet);
}

/// How long a packet of `size` holds the next one back. Even at 1 bit a second it cannot overflow.
constexpr Duration pacing_gap(Bytes size, double bits_per_second) {
  return Duration(static_cast<std::int64_t>(8e12 * static_cast<double>(size) / bits_per_second));
}

/// A sender's hold on its controller. It fires the controller's timers, and checks each answer,
/// since a plug-in's mistake would otherwise stall or hang the run.
class CongestionControl {
 public:
  /// `config` outlives this. `line_rate` is this connection's own.
  CongestionControl(const ControllerConfig& config, Bandwidth line_rate);

  [[nodiscard]] const Controller::Limits& limits() const { return limits_; }

  /// Fires every timer up to and including `now`.
  void advance(Instant now) {
    while (limits_.timer <= now) fire_timer();
  }

  /// Tells the controller of an event, as in `notify(now, &Controller::on_loss, size)`.
  template <class Event, class... Details>
  void notify(Instant now, Event event, const Details&... details) {
    advance(now);
    (*controller_.*event)(now, details...);
    read_limits();
    advance(now);
  }

 private:
  void read_limits() {
    limits_ = controller_->limits();
    const bool is_sound = limits_.cwnd >= packet_ && limits_.bits_per_second >= 1;
    if (!is_sound) [[unlikely]] {
      refuse_limits();
    }
  }
  void fire_timer();
  [[noreturn]] void refuse_limits() const;

  std::unique_ptr<Controller> controller_;
  Controller::Limits limits_;
  Bytes packet_;
  const ControllerConfig& config_;
};

}  // namespace sennit::transport
