#include "workload/traces/dry_run.h"

#include <queue>

#include "workload/traces/deadlock.h"
#include "workload/traces/message_matcher.h"

namespace sennit::workload::traces {
namespace {

class DryRun {
 public:
  DryRun(const Trace& trace, const DryRunCosts& costs, Bytes eager_limit)
      : trace_(trace),
        costs_(costs),
        eager_limit_(eager_limit),
        arrived_(trace.collectives.size()) {
    for (const RankTrace& rank : trace.ranks) {
      ranks_.emplace_back(rank);
      states_.emplace_back(rank.tasks.size());
      orders_.push_back({std::vector<TaskId>(rank.tasks.size())});
    }
    for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
      for (TaskIndex index = 0; index < states_[rank].size(); ++index) {
        const Task& task = trace[{rank, index}];
        if (task.kind == Task::Kind::kSend) ranks_[task.peer].matcher.expect(rank, task);
        if (task.kind == Task::Kind::kCollective) ranks_[rank].slots[task.slot].is_fixed = true;
        if (ranks_[rank].unmet[index] == 0) schedule({rank, index});
      }
    }
  }

  std::vector<ResolvedOrder> run() && {
    while (!ready_.empty()) {
      const Ready next = ready_.top();
      ready_.pop();
      start(next.id, next.at);
    }
    refuse_deadlock(trace_, states_);
    for (const RankState& rank : ranks_) {
      if (const auto send = rank.matcher.first_unmatched()) refuse_unmatched(trace_, *send);
    }
    return std::move(orders_);
  }

 private:
  struct Slot {
    bool is_fixed = false;
    Duration free_at{};
    std::optional<TaskIndex> last;
  };

  struct RankState {
    explicit RankState(const RankTrace& rank)
        : successors(rank),
          unmet(successors.in_degrees()),
          times(rank.tasks.size()),
          slots(rank.slots),
          matcher(rank) {}

    Successors successors;
    std::vector<std::uint32_t> unmet;
    std::vector<Duration> times;  // When each task can start.
    std::vector<Slot> slots;
    MessageMatcher matcher;
  };

  struct Ready {
    Duration at;
    bool computes;  // At equal times, messages are posted before compute starts.
    TaskId id;

    bool operator>(const Ready& other) const {
      return std::tie(at, computes, id) > std::tie(other.at, other.computes, other.id);
    }
  };

  Duration& time_of(TaskId id) { return ranks_[id.rank].times[id.index]; }

  void schedule(TaskId id) {
    ready_.push({time_of(id), trace_[id].kind == Task::Kind::kCompute, id});
  }

  void start(TaskId id, Duration ready_at) {
    const Task& task = trace_[id];
    const Duration now = time_of(id) = std::max(ready_at, slot_free_at(id));
    states_[id.rank][id.index] = TaskState::kStarted;
    release(id, now, true);
    switch (task.kind) {
      case Task::Kind::kJoin:
        return finish(id, now);
      case Task::Kind::kCompute:
        return occupy_slot(id, now + task.duration);
      case Task::Kind::kSend:
        if (!is_rendezvous(task, id.rank, eager_limit_)) finish(id, now + transfer_time(task));
        if (const auto receive = ranks_[task.peer].matcher.post_send(id, task)) {
          pair(id, {task.peer, *receive});
        }
        return;
      case Task::Kind::kReceive:
        if (const auto send = ranks_[id.rank].matcher.post_receive(id.index, task)) pair(*send, id);
        return;
      case Task::Kind::kCollective:
        return arrive(task.collective, now);
    }
  }

  [[nodiscard]] Duration transfer_time(const Task& send) const {
    return costs_.message.latency +
           std::min(serialization_time(send.size, costs_.message.rate), kMaxTraceDuration);
  }

  void pair(TaskId send, TaskId receive) {
    orders_[send.rank].partners[send.index] = receive;
    orders_[receive.rank].partners[receive.index] = send;
    const bool waits = is_rendezvous(trace_[send], send.rank, eager_limit_);
    const Duration sent = waits ? std::max(time_of(send), time_of(receive)) : time_of(send);
    const Duration delivered = sent + transfer_time(trace_[send]);
    if (waits) finish(send, delivered);
    finish(receive, std::max(delivered, time_of(receive)));
  }

  /// A collective takes its slots only once every member is ready. Taking them sooner would let two
  /// ranks each hold a slot for a collective that the other has put second.
  void arrive(std::uint32_t collective, Duration now) {
    const TraceCollective& instance = trace_.collectives[collective];
    if (++arrived_[collective] < instance.group.size) return;
    const auto task_of = [&](int member) {
      return TaskId{instance.group.rank_of(member), instance.tasks[member]};
    };
    for (int member = 0; member < instance.group.size; ++member) {
      now = std::max(now, slot_free_at(task_of(member)));
    }
    for (int member = 0; member < instance.group.size; ++member) {
      occupy_slot(task_of(member),
                  now + std::min(costs_.collectives[collective], kMaxTraceDuration));
    }
  }

  [[nodiscard]] Duration slot_free_at(TaskId id) const {
    const int slot = trace_[id].slot;
    return slot == kNoSlot ? Duration{} : ranks_[id.rank].slots[slot].free_at;
  }

  void occupy_slot(TaskId id, Duration until) {
    Slot& slot = ranks_[id.rank].slots[trace_[id].slot];
    if (slot.is_fixed && slot.last) orders_[id.rank].slot_order.push_back({*slot.last, id.index});
    slot.last = id.index;
    slot.free_at = until;
    finish(id, until);
  }

  void finish(TaskId id, Duration at) {
    if (at > kMaxTraceDuration) trace_.refuse(id, "ends after 10 days, the limit for a trace");
    states_[id.rank][id.index] = TaskState::kFinished;
    release(id, at, false);
  }

  void release(TaskId id, Duration at, bool on_start) {
    RankState& rank = ranks_[id.rank];
    for (const Successors::Edge edge : rank.successors.of(id.index)) {
      if (edge.on_start != on_start) continue;
      rank.times[edge.after] = std::max(rank.times[edge.after], at);
      if (--rank.unmet[edge.after] == 0) schedule({id.rank, edge.after});
    }
  }

  const Trace& trace_;
  const DryRunCosts& costs_;
  Bytes eager_limit_;
  std::vector<RankState> ranks_;
  TaskStates states_;
  std::vector<ResolvedOrder> orders_;
  std::vector<int> arrived_;  // By collective.
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready_;
};

}  // namespace

std::vector<ResolvedOrder> dry_run(const Trace& trace, const DryRunCosts& costs,
                                   Bytes eager_limit) {
  return DryRun(trace, costs, eager_limit).run();
}

}  // namespace sennit::workload::traces
