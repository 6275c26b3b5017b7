#include "workload/traces/replay.h"

#include <queue>

#include <fmt/core.h>

#include "collective/names.h"
#include "core/quantity.h"
#include "core/ring.h"

namespace sennit::workload::traces {

/// A message or signal that a task waits for carries that task's index as its tag.
class Replay::RankProgram final : public Program {
 public:
  RankProgram(const Replay& replay, Rank rank)
      : replay_(replay),
        rank_(rank),
        tasks_(replay.trace_.ranks[rank].tasks),
        unmet_(replay.successors_[rank].in_degrees()),
        slots_(replay.trace_.ranks[rank].slots) {
    for (TaskIndex task = 0; task < unmet_.size(); ++task) {
      if (unmet_[task] == 0) enqueue(task);
    }
  }

  std::optional<Operation> poll() override {
    while (operations_.empty()) {
      const std::optional<TaskIndex> task = next_task();
      if (!task) return std::nullopt;
      start(*task);
    }
    const Operation operation = operations_.front();
    operations_.pop_front();
    return operation;
  }

  void finish(std::uint64_t id) override {
    const auto task = static_cast<TaskIndex>(id);
    const auto step = static_cast<Step>(id >> 32);
    if (step == Step::kAwaitClearToSend) return send(task);
    if (step == Step::kClearToSend) return;
    if (tasks_[task].kind == Task::Kind::kCompute) {
      slots_[tasks_[task].slot].is_busy = false;
      candidate_slots_.push_back(tasks_[task].slot);
    }
    release(task, false);
  }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    return replay_.trace_.name_of({rank_, static_cast<TaskIndex>(id)}) + " of the trace";
  }

 private:
  enum class Step : std::uint8_t { kTask, kAwaitClearToSend, kClearToSend };

  /// A send needs its slot only for an instant, and goes before any compute.
  using Priority = std::pair<bool, TaskIndex>;

  struct Slot {
    bool is_busy = false;
    std::priority_queue<Priority, std::vector<Priority>, std::greater<>> waiting;
  };

  void enqueue(TaskIndex index) {
    const Task& task = tasks_[index];
    // Collectives do not queue for a slot, since the dry run's dependencies already order them.
    if (task.slot == kNoSlot || task.kind == Task::Kind::kCollective) return free_.push_back(index);
    slots_[task.slot].waiting.emplace(task.kind == Task::Kind::kCompute, index);
    candidate_slots_.push_back(task.slot);
  }

  /// Tasks that need no slot go first, since they may release one that should take it.
  std::optional<TaskIndex> next_task() {
    if (!free_.empty()) {
      const TaskIndex task = free_.front();
      free_.pop_front();
      return task;
    }
    for (; !candidate_slots_.empty(); candidate_slots_.pop_front()) {
      Slot& slot = slots_[candidate_slots_.front()];
      if (slot.is_busy || slot.waiting.empty()) continue;
      const auto [computes, task] = slot.waiting.top();
      slot.waiting.pop();
      slot.is_busy = computes;
      return task;
    }
    return std::nullopt;
  }

  void start(TaskIndex index) {
    const Task& task = tasks_[index];
    const TaskId partner = replay_.partners_[rank_][index];
    release(index, true);
    switch (task.kind) {
      case Task::Kind::kJoin:
        return release(index, false);
      case Task::Kind::kCompute:
        return add(Step::kTask, index, Compute{task.duration});
      case Task::Kind::kSend:
        if (!is_rendezvous(task, rank_, replay_.eager_limit_)) return send(index);
        return add(Step::kAwaitClearToSend, index, Receive{task.peer, index});
      case Task::Kind::kReceive:
        if (is_rendezvous(replay_.trace_[partner], partner.rank, replay_.eager_limit_)) {
          add(Step::kClearToSend, index, Signal{partner.rank, partner.index});
        }
        return add(Step::kTask, index, Receive{partner.rank, index});
      case Task::Kind::kCollective:
        if (replay_.lowerings_[task.collective] == nullptr) return release(index, false);
        return add(Step::kTask, index,
                   Call{replay_.lowerings_[task.collective],
                        replay_.trace_.collectives[task.collective].group,
                        kMaxTasksOfRank + task.collective % kMaxTasksOfRank});
    }
  }

  void send(TaskIndex index) {
    const auto [to, tag] = replay_.partners_[rank_][index];
    if (to == rank_) return add(Step::kTask, index, Signal{to, tag});
    add(Step::kTask, index, Send{to, std::max<Bytes>(1, tasks_[index].size), tag});
  }

  template <class Action>
  void add(Step step, TaskIndex task, const Action& action) {
    operations_.push_back({static_cast<std::uint64_t>(step) << 32 | task, action,
                           step == Step::kClearToSend ? nullptr : tasks_[task].label});
  }

  void release(TaskIndex task, bool on_start) {
    for (const Successors::Edge edge : replay_.successors_[rank_].of(task)) {
      if (edge.on_start == on_start && --unmet_[edge.after] == 0) enqueue(edge.after);
    }
  }

  const Replay& replay_;
  Rank rank_;
  const std::vector<Task>& tasks_;
  std::vector<std::uint32_t> unmet_;
  std::vector<Slot> slots_;
  Ring<int> candidate_slots_;  // The slots that may be able to start a task.
  Ring<TaskIndex> free_;
  Ring<Operation> operations_;
};

Replay::Replay(Trace trace, Cluster cluster, EagerLimit eager_limit,
               std::vector<std::string>& warnings)
    : trace_(std::move(trace)),
      lowering_cache_(std::move(cluster)),
      eager_limit_(eager_limit.size) {
  const std::vector<Duration> estimates = lower_collectives();
  std::vector<ResolvedOrder> orders =
      resolve_order({lowering_cache_.cluster().fabric, estimates}, eager_limit.may_lift, warnings);
  for (RankTrace& rank : trace_.ranks) {
    ResolvedOrder& order = orders[successors_.size()];
    std::ranges::copy(order.slot_order, std::back_inserter(rank.dependencies));
    successors_.emplace_back(rank);
    partners_.push_back(std::move(order.partners));
    rank.dependencies = std::vector<Dependency>();
    for (const Task& task : rank.tasks) {
      if (task.kind == Task::Kind::kSend) bytes_ += static_cast<double>(task.size);
    }
  }
}

std::unique_ptr<Program> Replay::program(Rank rank) const {
  if (rank >= std::ssize(trace_.ranks) || trace_.ranks[rank].tasks.empty()) return nullptr;
  return std::make_unique<RankProgram>(*this, rank);
}

/// Returns about how long each collective takes.
std::vector<Duration> Replay::lower_collectives() {
  std::vector<Duration> estimates;
  for (const auto& [operation, size, root, group, tasks] : trace_.collectives) {
    const LoweredCollective* lowered = nullptr;
    try {
      if (group.size > 1) {
        lowered =
            &lowering_cache_.lower({.operation = operation, .size = size, .root = root}, group);
      }
    } catch (const InputError& error) {
      trace_.refuse({group.rank_of(0), tasks[0]},
                    fmt::format("is a {} whose algorithm {}", name(operation), error.what()));
    }
    lowerings_.push_back(lowered);
    estimates.push_back(lowered == nullptr ? Duration{} : lowered->estimate);
    bytes_ += static_cast<double>(size) * bus_factor(operation, group.size) * group.size;
  }
  return estimates;
}

std::vector<ResolvedOrder> Replay::resolve_order(const DryRunCosts& costs, bool may_lift,
                                                 std::vector<std::string>& warnings) {
  try {
    return dry_run(trace_, costs, eager_limit_);
  } catch (const InputError& deadlock) {
    if (eager_limit_ == kLargestFlow) throw;
    // Try again with every send eager. If that fails too, its error is the root cause.
    std::vector<ResolvedOrder> orders = dry_run(trace_, costs, kLargestFlow);
    const std::string cause = fmt::format(
        "{}\nThat is only because sends above {} wait for their "
        "receives",
        deadlock.what(), exact_bytes(eager_limit_));
    if (!may_lift) throw InputError(cause + "; raise eager_limit");
    warnings.push_back(cause + ", as in LogGOPSim. So here none waits");
    eager_limit_ = kLargestFlow;
    return orders;
  }
}

}  // namespace sennit::workload::traces
