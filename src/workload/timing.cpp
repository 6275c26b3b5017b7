#include "workload/timing.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sennit::workload {
namespace {

/// Each channel works through a peer's slice in chunks of this size.
constexpr double kChunkBytes = 128_KiB;

/// Longer than any run. Times stop there, so that a few can be added without overflow.
constexpr Duration kEndless = kNever.time_since_epoch() / 2 + 1s;

Duration bounded(double seconds) {
  return seconds >= to_seconds(kEndless) ? kEndless : from_seconds(seconds);
}

double seconds_for(double bytes, Bandwidth rate) {
  return bytes * 8 / static_cast<double>(rate.bits_per_second());
}

/// What software adds to the steps that follow one another.
double handshakes_of(const Work& work, const Protocol& protocol, const Node& node) {
  const double local = to_seconds(node.scale_up_step) * protocol.scale_up_step;
  const double proxy = to_seconds(node.proxy_step) * protocol.proxy_step;
  double seconds = work.node.steps * local +
                   static_cast<double>(work.node.proxied_steps) * std::max(local, proxy) +
                   static_cast<double>(work.fabric.posts) * proxy;
  for (const FabricWork::Stage& stage : work.fabric.stages) {
    seconds += stage.steps * to_seconds(node.fabric_step) * protocol.fabric_step;
  }
  return seconds;
}

}  // namespace

Timing timing_of(const Work& work, std::span<const Protocol> protocols, const Node& node,
                 Bandwidth nic) {
  const double nic_bytes = work.fabric.nic_bytes * work.fabric.chunks;
  const double on_wire = seconds_for(nic_bytes, nic);
  const double limited = node.collective_limit
                             ? seconds_for(nic_bytes * work.limited_rails, *node.collective_limit)
                             : 0;
  const double on_fabric = std::max(on_wire, limited) / work.efficiency;
  const double in_node = to_seconds(work.node.busy);
  const double simple = std::max(on_fabric, in_node);

  double lead = std::numeric_limits<double>::infinity();
  for (const Protocol& protocol : protocols) {
    const double streaming =
        std::max(on_fabric / protocol.fabric_rate, in_node / protocol.scale_up_rate);
    double waits = handshakes_of(work, protocol, node);
    // The longer of the two hides most of the other.
    if (work.overlaps_steps) waits = std::hypot(waits, on_wire) - on_wire;
    // A node's part and the fabric's overlap only as slices pass from one to the other. Over d
    // steps, G slices take (d + G) x (step + streaming / G), and the best G leaves this beyond the
    // two sums.
    if (work.node.feeds_fabric) waits += node.pipeline_loss * 2 * std::sqrt(waits * streaming);
    lead = std::min(lead, waits + (streaming - simple));
  }
  // Plans that have the NICs' full rate need no floor to take that time.
  return {bounded(to_seconds(node.launch + work.node.fill) + lead),
          std::max(work.node.busy, bounded(work.efficiency < 1 ? on_fabric : limited))};
}

Duration pipeline_fill(const Node& node, int peers, Duration busy, Bandwidth rate) {
  // One round of chunks overlaps with nothing. A small array is that one round.
  const double round = seconds_for(kChunkBytes * node.channels * peers, rate);
  return bounded(round * to_seconds(busy) / (round + to_seconds(busy)));
}

}  // namespace sennit::workload
