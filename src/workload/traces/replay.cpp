#include "workload/traces/replay.h"

#include <queue>
#include <unordered_map>

#include <fmt/core.h>

#include "collective/names.h"
#include "core/quantity.h"
#include "core/random.h"
#include "core/ring.h"

namespace sennit::workload::traces {
namespace {

/// Computes of one slot that wait for the same tasks become ready together, and so always run in
/// the trace's order. Saying so changes no run, but lets the ideal time count on it.
void order_computes_that_are_ready_together(RankTrace& rank) {
  std::vector<std::uint64_t> waits_for(rank.tasks.size());
  for (const auto [before, after, on_start] : rank.dependencies) {
    waits_for[after] += hash_of(before, on_start);
  }
  std::unordered_map<std::uint64_t, TaskIndex> latest;
  for (TaskIndex index = 0; index < rank.tasks.size(); ++index) {
    const Task& task = rank.tasks[index];
    if (task.kind != Task::Kind::kCompute || task.slot == kNoSlot) continue;
    const auto [alike, is_first] = latest.try_emplace(hash_of(task.slot, waits_for[index]), index);
    if (!is_first) rank.dependencies.push_back({std::exchange(alike->second, index), index});
  }
}

}  // namespace

/// A message or signal that a task waits for carries that task's index as its tag.
///
/// The ideal program must end no later than any order on the slots would. So a compute there queues
/// only behind those that release the same tasks, whose order cannot matter. Beside that, each slot
/// works off all its computes' time as they become ready, and nothing waits for it but the end.
class Replay::RankProgram final : public Program {
 public:
  RankProgram(const Replay& replay, Rank rank, bool is_ideal)
      : replay_(replay),
        rank_(rank),
        tasks_(replay.trace_.ranks[rank].tasks),
        unmet_(replay.successors_[rank].in_degrees()),
        slots_(replay.trace_.ranks[rank].slots) {
    if (is_ideal) divide_slots();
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
    if (step == Step::kBacklog) {
      backlogs_[tasks_[task].slot].is_busy = false;
      return work_off(task, 0s);
    }
    if (tasks_[task].kind == Task::Kind::kCompute && slot_of(task) != kNoSlot) {
      slots_[slot_of(task)].is_busy = false;
      candidate_slots_.push_back(slot_of(task));
    }
    release(task, false);
  }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    return replay_.trace_.name_of({rank_, static_cast<TaskIndex>(id)}) + " of the trace";
  }

 private:
  enum class Step : std::uint8_t { kTask, kAwaitClearToSend, kClearToSend, kBacklog };

  /// A send needs its slot only for an instant, and goes before any compute.
  using Priority = std::pair<bool, TaskIndex>;

  struct Slot {
    bool is_busy = false;
    std::priority_queue<Priority, std::vector<Priority>, std::greater<>> waiting;
  };

  /// The time of a slot's ready computes that the ideal program has not begun to work off.
  struct Backlog {
    bool is_busy = false;
    Duration waiting{};
  };

  [[nodiscard]] int slot_of(TaskIndex task) const {
    return ideal_slots_.empty() ? tasks_[task].slot : ideal_slots_[task];
  }

  /// Gives the computes of a slot that release the same tasks a slot of their own.
  void divide_slots() {
    backlogs_.resize(slots_.size());
    ideal_slots_.assign(tasks_.size(), kNoSlot);
    std::unordered_map<std::uint64_t, int> numbers;
    for (TaskIndex index = 0; index < tasks_.size(); ++index) {
      const std::span<const Successors::Edge> edges = replay_.successors_[rank_].of(index);
      if (tasks_[index].kind != Task::Kind::kCompute ||
          std::ranges::any_of(edges, [](Successors::Edge edge) { return edge.on_start; })) {
        continue;
      }
      std::uint64_t key = hash_of(tasks_[index].slot, kNoSlot);
      for (const Successors::Edge edge : edges) key += hash_of(TaskIndex{edge.after});
      ideal_slots_[index] = numbers.try_emplace(key, numbers.size()).first->second;
    }
    slots_.resize(numbers.size());
  }

  /// Adds to the backlog of a task's slot, and starts on all of it if the slot is free.
  void work_off(TaskIndex task, Duration more) {
    Backlog& backlog = backlogs_[tasks_[task].slot];
    backlog.waiting += more;
    if (backlog.is_busy || backlog.waiting == 0s) return;
    backlog.is_busy = true;
    add(Step::kBacklog, task, Compute{std::exchange(backlog.waiting, 0s)});
  }

  void enqueue(TaskIndex index) {
    const Task& task = tasks_[index];
    if (!ideal_slots_.empty() && task.kind == Task::Kind::kCompute) work_off(index, task.duration);
    const int slot = slot_of(index);
    // Collectives do not queue for a slot, since the dry run's dependencies already order them.
    if (slot == kNoSlot || task.kind == Task::Kind::kCollective) return free_.push_back(index);
    slots_[slot].waiting.emplace(task.kind == Task::Kind::kCompute, index);
    candidate_slots_.push_back(slot);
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
  // Only the ideal program has these two.
  std::vector<int> ideal_slots_;  // By task.
  std::vector<Backlog> backlogs_;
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
    order_computes_that_are_ready_together(rank);
    successors_.emplace_back(rank);
    partners_.push_back(std::move(order.partners));
    rank.dependencies = std::vector<Dependency>();
    for (const Task& task : rank.tasks) {
      if (task.kind == Task::Kind::kSend)
        bytes_ += std::max(static_cast<double>(task.size), kLeastMessage);
    }
  }
}

std::unique_ptr<Program> Replay::program(Rank rank) const { return make_program(rank, false); }

std::unique_ptr<Program> Replay::ideal_program(Rank rank) const { return make_program(rank, true); }

std::unique_ptr<Program> Replay::make_program(Rank rank, bool is_ideal) const {
  if (rank >= std::ssize(trace_.ranks) || trace_.ranks[rank].tasks.empty()) return nullptr;
  return std::make_unique<RankProgram>(*this, rank, is_ideal);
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
    const double messages = operation == collective::Operation::kAllToAll
                                ? group.size - 1
                                : std::bit_width(static_cast<unsigned>(group.size - 1));
    bytes_ += std::max(static_cast<double>(size) * bus_factor(operation, group.size),
                       messages * kLeastMessage) *
              group.size;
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
