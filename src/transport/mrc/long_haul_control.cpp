#include "transport/mrc/long_haul_control.h"

#include <algorithm>
#include <cmath>

namespace sennit::transport::mrc {
namespace {

/// More delay than this many of a site's round trips does not fit one of its queues.
constexpr int kSiteQueueRoundTrips = 2;

/// Of a local connection's change. At 1, feedback that is a long round trip old would overshoot.
constexpr double kSiteGain = 0.5;

/// In a round trip at the border, a window W gains kGrowth x sqrt(W x BDP) and gives up kCut of its
/// marked bytes. The root keeps a thousand flows on one port from adding a thousand times as much.
constexpr double kGrowth = 0.05;
constexpr double kCut = 0.35;

/// Of the window in a round trip, once a whole window has met no queue; and the most otherwise.
constexpr double kFastGrowth = 0.5;

constexpr int kSamplesPerRoundTrip = 4;
constexpr int kMinSamplePackets = 32;

/// A drop to less than this share of the window answers for the marks that are still on their way.
constexpr double kDeepDrop = 0.75;

Config config_in_site(Config config) {
  config.base_rtt = config.long_haul->site_rtt;
  config.nic_rate = config.long_haul->site_nic_rate;
  return config;
}

}  // namespace

LongHaulControl::LongHaulControl(const Config& config)
    : config_(config),
      local_config_(config_in_site(config)),
      local_(local_config_),
      bdp_(static_cast<double>(bytes_in(config.base_rtt, config.nic_rate))),
      window_(static_cast<double>(largest_window(config, config.base_rtt))) {}

void LongHaulControl::on_sack(Instant now, const Feedback& feedback) {
  const Bytes received = feedback.newly_received;
  const LongHaul& long_haul = *config_.long_haul;
  if (feedback.rtt) delay_ = std::max(*feedback.rtt - config_.base_rtt, Duration::zero());
  stale_bytes_ -= received;
  const bool is_idle = !feedback.marked && delay_ < long_haul.site_rtt / 4;
  received_without_delay_ = is_idle ? received_without_delay_ + received : 0;

  const bool is_at_border = delay_ > kSiteQueueRoundTrips * long_haul.site_rtt;
  const double fastest = kFastGrowth * static_cast<double>(received);
  const double change = is_at_border ? change_at_border(feedback) : change_in_site(now, feedback);
  if (static_cast<double>(received_without_delay_) > window_) {
    set_window(window_ + fastest);
  } else if (stale_bytes_ <= 0) {
    set_window(window_ + std::min(change, fastest));
  }
  sample_.overloaded |= is_at_border && feedback.marked && delay_ > long_haul.border_delay;
  extend_sample(now, received, received, feedback.in_flight);
}

void LongHaulControl::on_trim(Instant now, Bytes size, Bytes in_flight) {
  stale_bytes_ -= size;
  received_without_delay_ = 0;
  sample_.overloaded = true;
  extend_sample(now, 0, size, in_flight);
}

void LongHaulControl::on_loss(Instant /*now*/, Bytes size) {
  stale_bytes_ -= size;
  // Where switches trim, a loss is a fault's doing, and a window given up for it would take tens of
  // round trips to regain. If the fault has cost capacity, marks will say so.
  if (config_.switches_trim) return;
  received_without_delay_ = 0;
  set_window(window_ - static_cast<double>(size));
}

void LongHaulControl::on_notice(Instant now, double overload) {
  if (now < next_notice_) return;
  next_notice_ = now + config_.long_haul->notice_gap;
  received_without_delay_ = 0;
  set_window(std::min(window_, static_cast<double>(
                                   bytes_in(config_.base_rtt, config_.long_haul->site_nic_rate))) /
             overload);
}

double LongHaulControl::change_in_site(Instant now, Feedback feedback) {
  const Duration site_rtt = config_.long_haul->site_rtt;
  if (feedback.rtt) feedback.rtt = site_rtt + delay_;
  feedback.rtt_is_of_full_packet = false;
  const double local_window =
      window_ * to_seconds(site_rtt + delay_) / to_seconds(config_.base_rtt + delay_);
  return kSiteGain * local_.change_of(local_window, now, feedback);
}

double LongHaulControl::change_at_border(const Feedback& feedback) const {
  return static_cast<double>(feedback.newly_received) *
         (feedback.marked ? -kCut : kGrowth * std::sqrt(bdp_ / window_));
}

void LongHaulControl::extend_sample(Instant now, Bytes received, Bytes answered, Bytes in_flight) {
  if (sample_.start == kNever) {
    sample_ = {.start = now};
    return;
  }
  sample_.received += received;
  sample_.answered += answered;
  const Duration length = now - sample_.start;
  const bool is_complete = length >= config_.base_rtt ||
                           (length >= config_.base_rtt / kSamplesPerRoundTrip &&
                            sample_.answered >= kMinSamplePackets * config_.sizes.full_packet());
  if (is_complete && sample_.overloaded) {
    // Unlike a cut by some factor, this can be repeated on old feedback without harm.
    const Duration kept_queue = std::min(delay_, config_.long_haul->border_delay / 2);
    const double fitting = static_cast<double>(sample_.received) *
                           to_seconds(config_.base_rtt + kept_queue) / to_seconds(length);
    if (fitting < kDeepDrop * window_) stale_bytes_ = in_flight;
    set_window(std::min(window_, fitting));
  }
  if (is_complete) sample_ = {.start = now};
  // With nothing left in flight a pause may follow, and little arriving then means nothing.
  if (in_flight <= 0 && received > 0) sample_ = {};
}

void LongHaulControl::set_window(double window) {
  window_ = std::clamp(window, static_cast<double>(config_.sizes.full_packet()),
                       static_cast<double>(largest_window(config_, config_.base_rtt)));
}

}  // namespace sennit::transport::mrc
