#pragma once

#include "sennit/units.hpp"

namespace sennit::transport::roce {

/// DCQCN's constants at the receiver and the sender. Marking thresholds are the switch's.
struct DcqcnConfig {
  Duration cnp_interval{};  // A receiver sends no more than one CNP in this long.

  double g = 0;  // The weight of each period in alpha, the estimate of congestion.
  Duration alpha_period{};
  // Zero is the paper's rule: each CNP cuts the rate and raises alpha at once. Otherwise, as in
  // NVIDIA's NICs, a CNP only sets flags, and the rate is cut at most once in this period.
  Duration cut_period{};
  double least_kept = 0.5;   // Of the rate, by one cut.
  bool clamp_target = true;  // Or else a run of cuts keeps the target from before the first.
  Bandwidth min_rate;

  // The rate rises each time the timer runs out, and each time so many bytes are sent.
  Duration rate_timer{};
  Bytes byte_counter = 0;  // Zero for none.
  int fast_recovery_steps = 0;
  Bandwidth additive_step;
  Bandwidth hyper_step;

  Duration notice_gap{};  // After a cut for a CongestionNotice, others are old news.

  /// Zhu et al., SIGCOMM 2015, for 40 Gb/s. The hyper step is that of their ns-3 model.
  static DcqcnConfig paper();
  /// The defaults of ConnectX NICs.
  static DcqcnConfig nvidia();
  /// The HPCC simulator's, whose steps grow with the line rate.
  static DcqcnConfig hpcc(Bandwidth line_rate);

  /// For a path between sites, where a cut must wait to see what the last one did.
  [[nodiscard]] DcqcnConfig stretched_to(Duration round_trip, Bandwidth line_rate) const;
};

/// A sender's rate. Its timers are not run but caught up with, since one fires every microsecond.
class Dcqcn {
 public:
  /// `config` outlives this.
  Dcqcn(const DcqcnConfig& config, Bandwidth line_rate);

  /// Applies every timer up to and including `now`. Call it before anything else.
  void advance(Instant now) {
    while (next_change() <= now) apply_next_change();
  }

  void on_cnp(Instant now);
  /// A router near the sender gets `overload` times what it can send on.
  void on_notice(Instant now, double overload);
  void on_sent(Bytes size);

  /// When a timer will next change the rate, or kNever.
  [[nodiscard]] Instant next_change() const { return std::min(next_cut_, next_rise_); }

  [[nodiscard]] bool is_limiting() const { return rate_ < line_rate_; }
  [[nodiscard]] double bits_per_second() const { return rate_; }

 private:
  void apply_next_change();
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

}  // namespace sennit::transport::roce
