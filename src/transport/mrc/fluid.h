#pragma once

#include "transport/fluid_model.h"
#include "transport/mrc/config.h"

namespace sennit::transport::mrc {

class MrcFluidModel final : public FluidModel {
 public:
  /// `config` outlives this.
  MrcFluidModel(const Config& config, int queue_pairs)
      : config_(config), queue_pairs_(queue_pairs) {}

  [[nodiscard]] bool sprays() const override { return true; }
  [[nodiscard]] bool goes_back_n() const override { return false; }
  [[nodiscard]] bool assumes_controller() const override { return true; }
  [[nodiscard]] int shares() const override { return queue_pairs_ / config_.window_sharers; }

  [[nodiscard]] std::optional<Bytes> max_in_flight() const override {
    return config_.psn_range * config_.sizes.full_packet() * config_.window_sharers;
  }
  [[nodiscard]] double congested_share() const override {
    return config_.controller.setup.congested_share;
  }

  /// A later packet's SACK shows the loss, and the resend takes a second round trip.
  [[nodiscard]] Duration recovery_time(Duration rtt) const override {
    return config_.reorder_window + 2 * rtt;
  }
  /// The window runs out within a round trip.
  [[nodiscard]] Duration blind_time(Duration rtt, Duration /*rto*/) const override { return rtt; }
  /// Probes find it, but between sites they are no more frequent than timeouts.
  [[nodiscard]] bool notices_repair(bool /*has_unsent_data*/) const override {
    return !config_.long_haul;
  }
  [[nodiscard]] std::optional<int> max_open_messages() const override {
    return config_.max_open_writes;
  }
  [[nodiscard]] Duration reuse_delay() const override { return config_.probe_interval; }

 private:
  const Config& config_;
  int queue_pairs_;
};

}  // namespace sennit::transport::mrc
