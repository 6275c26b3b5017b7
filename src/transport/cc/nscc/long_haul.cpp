#include "transport/cc/nscc/long_haul.h"

#include <algorithm>
#include <cmath>

#include "transport/cc/congestion_control.h"

namespace sennit::transport {
namespace {

/// More delay than this many of a site's round trips does not fit one of its queues.
constexpr int kSiteQueueRoundTrips = 2;

/// This gain scales a local connection's change. At 1, feedback a long RTT old would overshoot.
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

/// After a trim, it takes this long to send as much as was in flight.
constexpr double kResendRoundTrips = 0.5;

/// A flight of less than this share of the window is a burst, which the window did not limit.
constexpr double kBurstShare = 0.5;

/// In one round trip of trims, a window that did limit the flight keeps this share of it.
constexpr double kLeastKept = 0.5;

/// The next round's trims come a little less than a round trip after this one's, if queues drain.
constexpr double kRoundOfTrims = 0.9;

Controller::Path path_in_site(Controller::Path path) {
  path.base_rtt = path.long_haul->site_rtt;
  path.line_rate = path.long_haul->site_line_rate;
  return path;
}

/// The largest window is paced at 1.5 times the line rate. A NIC holds the excess back at no cost,
/// but links between sites that are slower than the NIC would have to queue it or trim it.
double top_rate(const Controller::Path& path) {
  if (path.line_rate >= path.long_haul->site_line_rate) return Controller::Limits::kNoRate;
  return static_cast<double>(path.line_rate.bits_per_second());
}

}  // namespace

LongHaulNscc::LongHaulNscc(const Path& path)
    : path_(path),
      local_(path_in_site(path)),
      bdp_(static_cast<double>(bytes_in(path.base_rtt, path.line_rate))),
      cwnd_(static_cast<double>(max_cwnd(path.line_rate, path.base_rtt, path.packet))),
      bits_per_second_(top_rate(path)) {}

void LongHaulNscc::on_ack(Instant now, const Ack& ack) {
  const Bytes received = ack.newly_received;
  const LongHaul& long_haul = *path_.long_haul;
  if (ack.rtt) delay_ = std::max(*ack.rtt - path_.base_rtt, Duration::zero());
  stale_bytes_ -= received;
  if (trimmed_flight_ > 0)
    trimmed_flight_ = ack.in_flight > 0 ? std::max(trimmed_flight_, ack.in_flight) : 0;
  const bool is_idle = !ack.marked && delay_ < long_haul.site_rtt / 4;
  received_without_delay_ = is_idle ? received_without_delay_ + received : 0;

  const bool is_at_border = delay_ > kSiteQueueRoundTrips * long_haul.site_rtt;
  const double fastest = kFastGrowth * static_cast<double>(received);
  const double change = is_at_border ? change_at_border(ack) : change_in_site(now, ack);
  if (static_cast<double>(received_without_delay_) > cwnd_) {
    set_cwnd(cwnd_ + fastest);
  } else if (stale_bytes_ <= 0) {
    set_cwnd(cwnd_ + std::min(change, fastest));
  }
  sample_.overloaded |= is_at_border && ack.marked && delay_ > long_haul.border_delay;
  extend_sample(now, received, received, ack.in_flight);
}

void LongHaulNscc::on_trim(Instant now, Bytes size, Bytes in_flight) {
  const Bytes flight = std::max(in_flight, Bytes{0}) + size;
  if (paced_until_ == kNever) trimmed_flight_ = flight;
  pace_resends(now);
  stale_bytes_ -= size;
  received_without_delay_ = 0;
  sample_.overloaded = true;
  extend_sample(now, 0, size, in_flight);

  // Which connections a full queue trims is luck, and one that got nothing through would take tens
  // of round trips to regain its window. Spread over a round trip, the same burst may well fit.
  if (now < least_until_) return;
  least_cwnd_ = static_cast<double>(flight);
  if (least_cwnd_ >= kBurstShare * cwnd_) least_cwnd_ *= kLeastKept;
  least_until_ = now + scale(path_.base_rtt, kRoundOfTrims);
}

void LongHaulNscc::on_loss(Instant now, Bytes size) {
  // A large incast overflows even the queue of trimmed headers, and its timers run out together.
  if (trimmed_flight_ > 0) pace_resends(now);
  stale_bytes_ -= size;
  // Where switches trim, a loss is a fault's doing, and a window given up for it would take tens of
  // round trips to regain. If the fault has cost capacity, marks will say so.
  if (path_.switches_trim) return;
  received_without_delay_ = 0;
  set_cwnd(cwnd_ - static_cast<double>(size));
}

void LongHaulNscc::on_notice(Instant now, double overload) {
  if (now < next_notice_) return;
  next_notice_ = now + path_.long_haul->notice_gap;
  received_without_delay_ = 0;
  set_cwnd(std::min(cwnd_, static_cast<double>(
                               bytes_in(path_.base_rtt, path_.long_haul->site_line_rate))) /
           overload);
}

void LongHaulNscc::on_timer(Instant /*due*/) {
  paced_until_ = kNever;
  bits_per_second_ = top_rate(path_);
}

/// A window far above the flight would send the resends in the same burst that was trimmed, and
/// each round of that costs a round trip. So for a while the flight sets the pace.
void LongHaulNscc::pace_resends(Instant now) {
  if (paced_until_ != kNever) return;
  const Duration spread = scale(path_.base_rtt, kResendRoundTrips);
  paced_until_ = now + spread;
  bits_per_second_ =
      std::min(bits_per_second_, 8 * static_cast<double>(trimmed_flight_) / to_seconds(spread));
}

double LongHaulNscc::change_in_site(Instant now, Ack ack) {
  const Duration site_rtt = path_.long_haul->site_rtt;
  if (ack.rtt) ack.rtt = site_rtt + delay_;
  ack.rtt_is_of_full_packet = false;
  const double local_cwnd =
      cwnd_ * to_seconds(site_rtt + delay_) / to_seconds(path_.base_rtt + delay_);
  return kSiteGain * local_.change_of(local_cwnd, now, ack);
}

double LongHaulNscc::change_at_border(const Ack& ack) const {
  return static_cast<double>(ack.newly_received) *
         (ack.marked ? -kCut : kGrowth * std::sqrt(bdp_ / cwnd_));
}

void LongHaulNscc::extend_sample(Instant now, Bytes received, Bytes answered, Bytes in_flight) {
  // The path delivered nothing in a pause because nothing was sent, so a sample ends before one.
  if (sample_.start != kNever && is_pause(now - sample_.end)) {
    if (sample_.answered >= kMinSamplePackets * path_.packet) judge_sample(in_flight);
    sample_ = {};
  }
  if (sample_.start == kNever) {
    sample_ = {.start = now, .end = now};
    return;
  }
  sample_.end = now;
  sample_.received += received;
  sample_.answered += answered;
  const Duration length = now - sample_.start;
  if (length >= path_.base_rtt || (length >= path_.base_rtt / kSamplesPerRoundTrip &&
                                   sample_.answered >= kMinSamplePackets * path_.packet)) {
    judge_sample(in_flight);
    sample_ = {.start = now, .end = now};
  }
  // With nothing left in flight a pause may follow, and little arriving then means nothing.
  if (in_flight <= 0 && received > 0) sample_ = {};
}

bool LongHaulNscc::is_pause(Duration silence) const {
  const double round_trips = to_seconds(silence) / to_seconds(path_.base_rtt);
  return round_trips * kSamplesPerRoundTrip >= 1 &&
         round_trips * cwnd_ >= static_cast<double>(kMinSamplePackets * path_.packet);
}

/// Unlike a cut by some factor, this can be repeated on old feedback without harm.
void LongHaulNscc::judge_sample(Bytes in_flight) {
  if (!sample_.overloaded || sample_.end == sample_.start) return;
  const Duration kept_queue = std::min(delay_, path_.long_haul->border_delay / 2);
  const double delivered = static_cast<double>(sample_.received) *
                           to_seconds(path_.base_rtt + kept_queue) /
                           to_seconds(sample_.end - sample_.start);
  const double fitting = std::max(delivered, sample_.start <= least_until_ ? least_cwnd_ : 0);
  if (fitting < kDeepDrop * cwnd_) stale_bytes_ = in_flight;
  set_cwnd(std::min(cwnd_, fitting));
}

void LongHaulNscc::set_cwnd(double cwnd) {
  cwnd_ = std::clamp(cwnd, static_cast<double>(path_.packet),
                     static_cast<double>(max_cwnd(path_.line_rate, path_.base_rtt, path_.packet)));
}

}  // namespace sennit::transport
