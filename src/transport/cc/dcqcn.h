#pragma once

#include <algorithm>

#include "sennit/plugin/controller.hpp"

namespace sennit::transport {

/// DCQCN's constants at the receiver and the sender. Marking thresholds are the switch's.
struct DcqcnConfig {
  Duration cnp_interval{};  // A receiver sends no more than one CNP in this long.

  double g = 0;  // The weight of each period in alpha, the estimate of congestion.
  Duration alpha_period{};
  // Zero is the paper's rule: each CNP cuts the rate and raises alpha at once. Otherwise, as in
  // NVIDIA's NICs, a CNP only sets flags, and the rate is cut at most once in this period.
  Duration cut_period{};
  double min_kept = 0.5;     // One cut keeps at least this fraction of the rate.
  bool clamp_target = true;  // Or else a run of cuts keeps the target from before the first.
  Bandwidth min_rate;

  // The rate rises each time the timer runs out, and each time so many bytes are sent.
  Duration rate_timer{};
  Bytes byte_counter = 0;  // Zero for none.
  int fast_recovery_steps = 0;
  Bandwidth additive_step;
  Bandwidth hyper_step;

  Duration notice_gap{};  // Notices that come this soon after a cut were sent before it.

  /// Zhu et al., SIGCOMM 2015, for 40 Gb/s. The hyper step is that of their ns-3 model.
  static DcqcnConfig paper();
  /// The defaults of ConnectX NICs.
  static DcqcnConfig nvidia();
  /// The HPCC simulator's, whose steps grow with the line rate.
  static DcqcnConfig hpcc(Bandwidth line_rate);

  /// Scales the constants for a long RTT, so that each rate cut can see the last one's effect.
  [[nodiscard]] DcqcnConfig stretched_to(Duration round_trip, Bandwidth line_rate) const;
};

/// DCQCN's reaction point (Zhu et al., SIGCOMM 2015). Alpha's timer fires every microsecond, so it
/// is not run, and alpha is brought up to date when it is next used.
class Dcqcn final : public Controller {
 public:
  /// `config` outlives this.
  Dcqcn(const DcqcnConfig& config, Bandwidth line_rate);

  [[nodiscard]] Limits limits() const override {
    return {.bits_per_second = rate_ < line_rate_ ? rate_ : Limits::kNoRate,
            .timer = std::min(next_cut_, next_rise_)};
  }

  void on_cnp(Instant now) override;
  void on_notice(Instant now, double overload) override;
  void on_paced_send(Instant now, Bytes size) override;
  void on_timer(Instant due) override;

 private:
  void update_alpha(Instant now);
  void cut(Instant now);
  void lower_to(Instant now, double rate);
  void rise(int& counter);

  const DcqcnConfig& config_;
  double line_rate_;
  double rate_;
  double target_;
  double alpha_ = 1;
  Instant next_cut_ = kNever;
  Instant next_rise_ = kNever;
  Instant first_cnp_ = kNever;
  Instant next_alpha_update_ = kNever;
  Instant next_notice_{};
  Bytes bytes_counted_ = 0;
  int timer_rises_ = 0;  // Since the last cut.
  int byte_rises_ = 0;
  bool cnp_in_alpha_period_ = false;
};

}  // namespace sennit::transport
