#include "sim/packet/window_scheduler.h"

#include <bit>

#include "core/check.h"

namespace sennit::sim::packet {
namespace {

/// Threads take regions in runs, since neighbours post to the same places. Short runs even out the
/// load.
constexpr std::size_t kRunsPerThread = 16;

/// Running a region costs about as much as this many arrivals, even if it has none.
constexpr std::int64_t kWorkPerRegion = 4;

}  // namespace

WindowScheduler::WindowScheduler(Regions& regions, int threads, std::int64_t min_shared_work)
    : regions_(regions),
      window_length_(regions.env().lookahead),
      min_shared_work_(min_shared_work),
      last_work_(regions.env().gpus),
      workers_(threads),
      states_(regions.region_count()),
      due_bitmap_(ceil_div(regions.region_count(), 64)),
      team_(threads) {
  for (Worker& worker : workers_) worker.context = &regions.add_context(window_length_);
  for (RegionId block = 0; block < regions.env().gpu_regions; ++block) {
    workers_[0].context->outbox.wake(block, {});
  }
}

Instant WindowScheduler::next_event() const {
  Instant next = kNever;
  for (const Worker& worker : workers_) {
    if (const auto window = worker.context->outbox.next_window()) {
      next = std::min(next, Instant(window_length_ * *window));
    }
    if (!worker.alarms.empty()) next = std::min(next, worker.alarms.top().first);
  }
  return next;
}

void WindowScheduler::run_until(Instant end) {
  window_ = (end - kTick).time_since_epoch() / window_length_;
  list_due_regions(end);
  if (workers_.size() == 1 || due_.size() < 2 || last_work_ < min_shared_work_) {
    for (const RegionId region : due_) run_region(region, end, workers_[0]);
  } else {
    const std::size_t run = ceil_div(due_.size(), workers_.size() * kRunsPerThread);
    std::atomic<std::size_t> taken = 0;
    team_.run([&](int member) {
      for (std::size_t first = 0; (first = taken.fetch_add(run)) < due_.size();) {
        for (std::size_t at = first; at < std::min(first + run, due_.size()); ++at) {
          run_region(due_[at], end, workers_[member]);
        }
      }
    });
  }
  last_work_ = 0;
  for (Worker& worker : workers_) last_work_ += std::exchange(worker.work, 0);
}

void WindowScheduler::list_due_regions(Instant end) {
  for (Worker& worker : workers_) {
    Outbox& outbox = worker.context->outbox;
    outbox.open_window(window_);
    for (; !worker.alarms.empty() && worker.alarms.top().first < end; worker.alarms.pop()) {
      outbox.wake(worker.alarms.top().second, worker.alarms.top().first);
    }
    outbox.collect_due(window_, due_bitmap_);
  }
  due_.clear();
  for (std::size_t word = 0; word < due_bitmap_.size(); ++word) {
    for (std::uint64_t bits = std::exchange(due_bitmap_[word], 0); bits != 0; bits &= bits - 1) {
      due_.push_back(static_cast<RegionId>(word * 64 + std::countr_zero(bits)));
    }
  }
}

void WindowScheduler::hold(const Arrival& arrival, RegionState& state) const {
  // A link delivers in order, so the hint is nearly always right or next to it.
  const auto hint = state.held.empty() ? state.held.end() : std::prev(state.held.end());
  const std::int64_t window = arrival.time.time_since_epoch() / window_length_;
  state.held.try_emplace(hint, window)->second.push_back(arrival);
}

void WindowScheduler::run_region(RegionId region, Instant end, Worker& worker) {
  RegionState& state = states_[region];
  worker.arrivals.clear();
  const Instant start(window_length_ * window_);
  const auto take = [&](const Arrival& arrival) {
    CHECK(arrival.time >= start);
    if (arrival.time < end) [[likely]] {
      worker.arrivals.push_back(&arrival);
    } else {
      hold(arrival, state);
    }
  };
  if (!state.held.empty() && state.held.begin()->first == window_) {
    worker.released = std::move(state.held.extract(state.held.begin()).mapped());
    std::ranges::for_each(worker.released, take);
  }
  for (const Worker& sender : workers_) {
    sender.context->outbox.collect(window_, region, worker.chunks, take);
  }

  Context& context = *worker.context;
  Instant next = regions_.region(region).run(worker.arrivals, end, context);
  context.outbox.recycle(worker.chunks);
  worker.work += std::ssize(worker.arrivals) + kWorkPerRegion;

  if (!state.held.empty()) {
    next = std::min(next, std::max(Instant(window_length_ * state.held.begin()->first), end));
  }
  const bool alarm_will_do = state.alarm >= end && state.alarm <= next;
  if (next == kNever || alarm_will_do) return;
  if (!context.outbox.wake(region, next)) {
    state.alarm = next;
    worker.alarms.emplace(next, region);
  }
}

}  // namespace sennit::sim::packet
