#include "sim/packet/engine.h"

#include <numeric>

#include "sim/analysis/summarize.h"
#include "sim/exec/stall_deadline.h"
#include "sim/packet/deadlock.h"
#include "sim/packet/diagnosis.h"
#include "sim/packet/sampler.h"

namespace sennit::sim::packet {
namespace {

/// The sums over all threads that decide when to stop.
struct Standing {
  std::int64_t ranks_done = 0;
  Bytes delivered_bytes = 0;
  Instant last_progress{};
};

Standing standing_of(const Regions& regions) {
  Standing standing;
  for (const std::unique_ptr<Context>& context : regions.contexts()) {
    standing.ranks_done += context->stats.ranks_done;
    for (const Bytes bytes : context->stats.delivered_bytes) standing.delivered_bytes += bytes;
    standing.last_progress = std::max(standing.last_progress, context->stats.last_progress);
  }
  return standing;
}

/// Tells silence from being stuck.
class StallWatch {
 public:
  explicit StallWatch(const Regions& regions)
      : regions_(regions), patience_(regions.env().simulation) {
    const Simulation& simulation = regions.env().simulation;
    const fabric::Watchdog& watchdog = simulation.switches.watchdog;
    if (watchdog.scope != fabric::Watchdog::Scope::kOff) patience_.silence += watchdog.detection;
    if (regions.env().lossless == 0 || watchdog.scope == fabric::Watchdog::Scope::kAllPorts) {
      return;
    }
    deadlock_patience_ = Duration::zero();
    for (const LinkModel& link : regions.env().links) {
      deadlock_patience_ =
          std::max(*deadlock_patience_, kPausesBeforeDeadlock * (link.pause + link.delay));
    }
  }

  /// Whether nothing will help, given that nothing has happened between `last_progress` and `now`.
  bool is_stalled(Instant last_progress, Instant now) {
    if (now > patience_.deadline(last_progress)) return true;
    if (!deadlock_patience_ || now <= last_progress + *deadlock_patience_ ||
        std::exchange(searched_for_, last_progress) == last_progress) {
      return false;
    }
    return !find_pause_cycle(regions_).empty();
  }

 private:
  /// A circle of pauses can form for a moment and dissolve. One that outlasts this many cannot.
  static constexpr int kPausesBeforeDeadlock = 4;

  const Regions& regions_;
  StallDeadline patience_;
  std::optional<Duration> deadlock_patience_;
  Instant searched_for_ = kNever;
};

Status drive(const Regions& regions, Scheduler& scheduler, Instant limit,
             const std::function<void(Instant, Bytes)>& report) {
  const std::int64_t ranks =
      std::accumulate(regions.busy_ranks().begin(), regions.busy_ranks().end(), std::int64_t{0});
  const Duration window = regions.env().lookahead;
  StallWatch watch(regions);
  for (Instant reached{};;) {
    const Standing standing = standing_of(regions);
    if (standing.ranks_done == ranks) return Status::kComplete;
    const Instant next = scheduler.next_event();
    const Instant start = next - next.time_since_epoch() % window;
    if (next == kNever || watch.is_stalled(standing.last_progress, std::min(start, limit))) {
      return Status::kStalled;
    }
    if (start > limit || reached > limit) return Status::kTimeLimit;
    report(start, standing.delivered_bytes);
    reached = std::min(start + window, limit + kTick);
    scheduler.run_until(reached);
  }
}

}  // namespace

Result run_to_end(Regions& regions, Scheduler& scheduler, const RunOptions& options) {
  const Simulation& simulation = regions.env().simulation;
  const Instant limit = simulation.limit();
  const auto tell = [&](const Progress& progress) {
    if (options.on_progress) options.on_progress(progress);
  };

  std::vector<Ideal> ideals;
  double total_bytes = 1;
  for (const Job& job : simulation.jobs) {
    total_bytes += ideals.emplace_back(ideal_of(simulation, job, [&] { tell({}); })).fabric_bytes;
  }

  Result result{.engine = "packet", .transport = simulation.transport_name};
  std::optional<Sampler> sampler;
  if (options.keep_samples) sampler.emplace(regions);
  result.status = drive(regions, scheduler, limit, [&](Instant now, Bytes delivered) {
    if (sampler) sampler->look(now);
    const double of_limit =
        to_seconds(now.time_since_epoch()) / to_seconds(limit.time_since_epoch());
    tell({now.time_since_epoch(),
          std::clamp(static_cast<double>(delivered) / total_bytes, of_limit, 1.0)});
  });

  RunStats stats(simulation, options.keep_flows);
  for (const std::unique_ptr<Context>& context : regions.contexts()) {
    stats.merge(std::move(context->stats));
  }
  result.time = stats.end_of(result.status, limit);
  result.hottest_links = regions.hottest_links(result.time);
  if (sampler) result.samples = sampler->finish(result.time);
  if (result.status != Status::kComplete) diagnose(regions, stats, result);
  summarize(simulation, ideals, regions.busy_ranks(), std::move(stats), result);
  return result;
}

}  // namespace sennit::sim::packet
