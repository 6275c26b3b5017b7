// How long loads that are too short to be rehearsed wait in the queues of others.

#include "sim/flow/rehearsal/contention.h"

namespace sennit::sim::flow {
namespace {

/// Among more than this many, a message's share is so small that it waits about as long anyway.
constexpr double kMaxBursts = 256;

/// In round trips: a full queue at the last hop, a trim, and a full queue again.
constexpr int kLongestLossyWait = 4;

}  // namespace

/// Max-min rates let a short message through at once, with its share. But the short ones before it
/// have already put all their bytes in the queue, and it leaves after them.
Duration Contention::wait_behind_bursts(Instant now, const ActiveLoad& active) const {
  if (active.load.is_wave() || !active.moves() || is_long(active)) return 0s;
  const Links& links = fabric_.links;
  const LinkId link = links.share().bottleneck(active.flow_id);
  if (link == kNoLink || links.is_senders(links.bundle_of(link)) ||
      links.share().capacity(link) > kMaxBursts * active.fair_rate)
    return 0s;
  double queued = 0;
  links.share().visit_flows(link, [&](FlowId flow) {
    const ActiveLoad& other = loads_[load_of_flow_[flow]];
    if (other.started == now || is_long(other)) return;
    const double unsent = other.size - other.path->line_rate * to_seconds(now - other.started);
    const auto use = std::ranges::find(links.share().uses(flow), link, &Use::link);
    queued += use->weight * std::max(other.left_at(now) - std::max(unsent, 0.0), 0.0);
  });
  const Duration wait = bounded(queued / links.share().capacity(link));
  if (is_lossless(active)) return wait;
  // What does not fit a lossy queue waits at its sender.
  return std::min(wait, active.path->round_trip * kLongestLossyWait);
}

Duration Contention::queueing_delay(const ActiveLoad& active) const {
  if (queues_.empty() || is_long(active)) return 0s;
  Duration all{};
  Duration longest{};
  for (const Use& use : active.path->uses) {
    const auto found = queues_.find(fabric_.links.representative(use.link));
    if (found == queues_.end() || found->second.until <= active.started) continue;
    const auto& [series, length, was_shortened] = *found->second.delays;
    Duration at = std::max(active.started - found->second.since, Duration::zero());
    // The middle of a shortened rehearsal stands for all that it left out.
    if (was_shortened && at > length / 2)
      at = length / 4 + at % std::max(length / 4, series.interval);
    const auto sample = std::ranges::lower_bound(series.samples, at, {}, &DelaySeries::Sample::at);
    if (sample == series.samples.end() || sample->at >= at + series.interval) continue;
    all += sample->delay;
    longest = std::max(longest, sample->delay);
  }
  return active.load.is_wave() ? longest * active.path->bursts : all;
}

}  // namespace sennit::sim::flow
