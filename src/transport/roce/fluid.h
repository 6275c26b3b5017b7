#pragma once

#include "transport/fluid_model.h"
#include "transport/fluid_sender.h"
#include "transport/roce/config.h"

namespace sennit::transport::roce {

class RoceFluidModel final : public FluidModel {
 public:
  /// `config` outlives this.
  RoceFluidModel(const Config& config, int queue_pairs)
      : queue_pairs_(queue_pairs),
        rules_{.controller = config.controller,
               .keeps_to_one_port = true,
               .ack_bytes =
                   config.controller.needs.acks ? config.sizes.full_packet() : config.ack_bytes,
               .ack_delay = config.ack_delay,
               .acks_marks = false} {}

  [[nodiscard]] bool sprays() const override { return false; }
  [[nodiscard]] std::unique_ptr<Sprayer> sprayer(const ConnectionPlace& /*place*/) const override {
    return nullptr;
  }
  [[nodiscard]] const FluidRules& sender_rules() const override { return rules_; }
  [[nodiscard]] bool goes_back_n() const override { return true; }
  [[nodiscard]] int shares() const override { return queue_pairs_; }

  /// The next packet to arrive sets off a NAK.
  [[nodiscard]] Duration recovery_time(Duration rtt) const override { return rtt; }
  /// With no window, only the RTO stops it.
  [[nodiscard]] Duration blind_time(Duration /*rtt*/, Duration rto) const override { return rto; }
  /// The first packet that gets through sets off a NAK.
  [[nodiscard]] bool notices_repair(bool has_unsent_data) const override { return has_unsent_data; }
  [[nodiscard]] Duration reuse_delay() const override { return 0s; }

 private:
  int queue_pairs_;
  FluidRules rules_;
};

}  // namespace sennit::transport::roce
