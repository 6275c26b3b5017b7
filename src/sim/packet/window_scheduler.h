#pragma once

#include <atomic>
#include <map>
#include <queue>
#include <vector>

#include "core/thread_team.h"
#include "sim/packet/engine.h"

namespace sennit::sim::packet {

/// Conservative parallel simulation, in windows as long as the lookahead. Nothing sent in a window
/// arrives within it, so its regions are independent: each runs while its state is in cache, on
/// whichever thread is free. Windows in which nothing happens are skipped.
class WindowScheduler final : public Scheduler {
 public:
  /// A window with less to do than this costs more to share between threads than it saves.
  static constexpr std::int64_t kMinSharedWork = 1000;

  WindowScheduler(Regions& regions, int threads, std::int64_t min_shared_work = kMinSharedWork);

  [[nodiscard]] Instant next_event() const override;
  void run_until(Instant end) override;

 private:
  using Alarm = std::pair<Instant, RegionId>;

  struct alignas(64) Worker {
    Context* context = nullptr;
    // Beyond the outbox's horizon.
    std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms;
    std::int64_t work = 0;
    // Scratch space.
    std::vector<const Arrival*> arrivals;
    std::vector<Arrival> released;
    std::vector<Chunk*> chunks;
  };

  struct RegionState {
    Instant alarm{};  // The latest that was set.
    // Arrivals from beyond the horizon, by window. A long link holds a million, and in a heap each
    // would cost more the longer the link.
    std::map<std::int64_t, std::vector<Arrival>> held;
  };

  void list_due_regions(Instant end);
  void hold(const Arrival& arrival, RegionState& state) const;
  void run_region(RegionId region, Instant end, Worker& worker);

  Regions& regions_;
  Duration window_length_;
  std::int64_t min_shared_work_;
  std::int64_t window_ = 0;
  std::int64_t last_work_;
  std::vector<Worker> workers_;
  std::vector<RegionState> states_;
  std::vector<std::uint64_t> due_bitmap_;
  std::vector<RegionId> due_;
  ThreadTeam team_;
};

}  // namespace sennit::sim::packet
