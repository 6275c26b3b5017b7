#pragma once

#include "transport/fluid_model.h"
#include "transport/roce/config.h"

namespace sennit::transport::roce {

class RoceFluidModel final : public FluidModel {
 public:
  /// `config` outlives this.
  RoceFluidModel(const Config& config, int queue_pairs)
      : config_(config), queue_pairs_(queue_pairs) {}

  [[nodiscard]] bool sprays() const override { return false; }
  [[nodiscard]] bool goes_back_n() const override { return true; }
  /// PFC keeps the queues from overflowing.
  [[nodiscard]] bool assumes_controller() const override { return false; }
  [[nodiscard]] int shares() const override { return queue_pairs_; }
  [[nodiscard]] std::optional<Bytes> max_in_flight() const override { return std::nullopt; }

  [[nodiscard]] double congested_share() const override {
    return config_.controller.setup.congested_share;
  }

  /// The next packet to arrive sets off a NAK.
  [[nodiscard]] Duration recovery_time(Duration rtt) const override { return rtt; }
  /// With no window, only the RTO stops it.
  [[nodiscard]] Duration blind_time(Duration /*rtt*/, Duration rto) const override { return rto; }
  /// The first packet that gets through sets off a NAK.
  [[nodiscard]] bool notices_repair(bool has_unsent_data) const override { return has_unsent_data; }
  [[nodiscard]] Duration reuse_delay() const override { return 0s; }

 private:
  const Config& config_;
  int queue_pairs_;
};

}  // namespace sennit::transport::roce
