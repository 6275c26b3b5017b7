#include "transport/mrc/profiles.h"

#include <cmath>

#include "transport/cc/delay.h"
#include "transport/mrc/codec.h"

namespace sennit::transport::mrc {
namespace {

/// Between sites, the sequence ranges cover this many round trips: one for the path, and the rest
/// for its queue and for a loss to be mended while the sender goes on.
constexpr double kRangeRtts = 2.5;

}  // namespace

Config nic_profile(const FabricPath& path) {
  const FabricPath::Crossing crossing = path.crossing.value_or(
      FabricPath::Crossing{.site_rtt = path.base_rtt, .has_one_queue = true});
  Config config{.sizes = path.sizes,
                .planes = path.planes,
                .base_rtt = path.base_rtt,
                .long_haul = path.crossing.has_value()};
  if (config.long_haul) config.psn_range = kMaxPsnRange;

  // These two do not grow with the fibre, since a longer wait would only put off a resend.
  config.sack_delay = crossing.site_rtt / 2;
  // One path's queues are seldom all full while another's are all empty.
  const Duration skew = path.max_queueing + (crossing.has_one_queue ? 0s : crossing.max_queueing);
  config.reorder_window = config.sack_delay + skew * 2 / 3;

  // An RTO is 1.024 us times a power of two (Table 7-1).
  const Duration max_rtt =
      path.base_rtt + path.base_rtt / 2 + (path.max_queueing + crossing.max_queueing) * 5 / 4;
  for (config.rto = 1024ns; config.rto < max_rtt;) config.rto *= 2;
  config.probe_interval = config.rto * 2;
  return config;
}

int long_haul_queue_pairs(const Config& config, Bandwidth rate) {
  const Bytes packets = bytes_in(config.base_rtt, rate) / config.sizes.full_packet();
  const double wanted = std::ceil(kRangeRtts * static_cast<double>(packets) / config.psn_range);
  return static_cast<int>(std::clamp<double>(wanted, 1, kMaxQueuePairs));
}

Config sockets_profile(const sockets::Peer& peer) {
  const Bytes payload = peer.sizes.payload;
  Config config{.sizes = peer.sizes, .planes = peer.planes, .paths = peer.paths};
  config.burst = static_cast<int>(
      std::min(sockets::kMaxBurstDatagrams, sockets::kMaxBurstBytes / (payload + kDataFraming)));
  config.max_open_writes = sockets::kMaxOpenWrites;
  config.psn_range = 16'384;
  // A SACK costs a system call at each end, but its bitmap must keep up with what arrives.
  config.sack_bytes = std::min(peer.receive_buffer / 8, payload * kSackBits / 2);

  // The timers must ride out a scheduler's time slice, which no network's round trip foretells.
  config.ends_may_stall = true;
  config.sack_delay = 500us;
  config.reorder_window = 10ms;
  config.rto = 20ms;
  config.probe_interval = 20ms;
  // This is an upper bound, until a shorter one is seen.
  config.base_rtt = std::max<Duration>(100ms, peer.round_trip.value_or(0s));

  const Bytes packet = peer.sizes.full_packet();
  // Without the probe's, the end that starts later would take the other's queue for distance.
  const Duration base_rtt = peer.round_trip.value_or(config.base_rtt);
  config.controller = delay_controller(
      {.payload = payload, .packet = packet, .base_rtt = base_rtt},
      {.target = 3ms,
       .first_cwnd = std::min(128_KiB, 10 * packet),
       .max_cwnd = peer.receive_buffer * peer.planes,
       .receive_window = peer.receive_window,
       // Nothing is paced, so on a long path a window leaves as one burst and queues behind itself.
       .target_rtts = 0.5});
  return config;
}

}  // namespace sennit::transport::mrc
