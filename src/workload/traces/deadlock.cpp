#include "workload/traces/deadlock.h"

#include <map>

#include <fmt/core.h>

namespace sennit::workload::traces {
namespace {

constexpr std::size_t kMaxLinksShown = 12;

/// Gives each unfinished task one other task that it waits for.
class WaitForGraph {
 public:
  WaitForGraph(const Trace& trace, const TaskStates& states) : trace_(trace), states_(states) {
    for (Rank rank = 0; rank < std::ssize(states); ++rank) {
      std::vector<TaskIndex>& unmet = unmet_.emplace_back(states[rank].size());
      for (const auto [before, after, on_start] : trace.ranks[rank].dependencies) {
        if (states[rank][before] < (on_start ? TaskState::kStarted : TaskState::kFinished)) {
          unmet[after] = before;
        }
      }
      for (TaskIndex index = 0; index < states[rank].size(); ++index) {
        if (states[rank][index] == TaskState::kWaiting) note_unposted({rank, index});
      }
    }
  }

  /// Returns nothing for a message that has no partner.
  [[nodiscard]] std::optional<TaskId> of(TaskId id) const {
    if (states_[id.rank][id.index] == TaskState::kWaiting) {
      return TaskId{id.rank, unmet_[id.rank][id.index]};
    }
    const Task& task = trace_[id];
    if (task.kind == Task::Kind::kCollective) {
      return missing_member(trace_.collectives[task.collective]);
    }
    if (task.kind == Task::Kind::kReceive) return find(sends_, {id.rank, task.peer, task.tag});
    for (const Address& address : addresses_of(id)) {
      if (const std::optional<TaskId> receive = find(receives_, address)) return receive;
    }
    return std::nullopt;
  }

 private:
  using Address = std::tuple<Rank, Rank, std::int64_t>;  // To, from and tag.

  static std::optional<TaskId> find(const std::map<Address, TaskId>& tasks,
                                    const Address& address) {
    const auto found = tasks.find(address);
    return found == tasks.end() ? std::nullopt : std::optional(found->second);
  }

  /// Returns each address, with and without wildcards, by which a receive could match this send.
  [[nodiscard]] std::array<Address, 4> addresses_of(TaskId id) const {
    const Task& send = trace_[id];
    return {Address{send.peer, id.rank, send.tag}, Address{send.peer, id.rank, kAnyTag},
            Address{send.peer, kAnyRank, send.tag}, Address{send.peer, kAnyRank, kAnyTag}};
  }

  void note_unposted(TaskId id) {
    const Task& task = trace_[id];
    if (task.kind == Task::Kind::kReceive) {
      receives_.try_emplace({id.rank, task.peer, task.tag}, id);
    }
    if (task.kind != Task::Kind::kSend) return;
    for (const Address& address : addresses_of(id)) sends_.try_emplace(address, id);
  }

  [[nodiscard]] std::optional<TaskId> missing_member(const TraceCollective& instance) const {
    for (int member = 0; member < instance.group.size; ++member) {
      const TaskId id{instance.group.rank_of(member), instance.tasks[member]};
      if (states_[id.rank][id.index] == TaskState::kWaiting) return id;
    }
    return std::nullopt;
  }

  const Trace& trace_;
  const TaskStates& states_;
  std::vector<std::vector<TaskIndex>> unmet_;
  std::map<Address, TaskId> sends_;
  std::map<Address, TaskId> receives_;
};

std::string_view describe_wait(const Task& task, TaskState state) {
  if (state == TaskState::kWaiting) return "depends on";
  if (task.kind == Task::Kind::kCollective) return "is a collective that needs";
  return task.kind == Task::Kind::kSend ? "is a large send that waits for its receive,"
                                        : "waits for a message from";
}

[[noreturn]] void refuse_cycle(const Trace& trace, const TaskStates& states,
                               std::span<const TaskId> cycle) {
  std::string links;
  for (std::size_t link = 0; link < std::min(cycle.size(), kMaxLinksShown); ++link) {
    const TaskId id = cycle[link];
    links += fmt::format("\n  {} {} {}", trace.name_of(id),
                         describe_wait(trace[id], states[id.rank][id.index]),
                         trace.name_of(cycle[(link + 1) % cycle.size()]));
  }
  if (cycle.size() > kMaxLinksShown) {
    links += fmt::format("\n  and so on, through {} more", cycle.size() - kMaxLinksShown);
  }
  trace.refuse(cycle[0], "waits for itself in a cycle; drop one of these dependencies:" + links);
}

}  // namespace

void refuse_deadlock(const Trace& trace, const TaskStates& states) {
  for (Rank rank = 0; rank < std::ssize(states); ++rank) {
    const auto stuck = std::ranges::find_if(
        states[rank], [](TaskState state) { return state != TaskState::kFinished; });
    if (stuck == states[rank].end()) continue;

    const WaitForGraph wait_for(trace, states);
    std::vector<TaskId> chain;
    std::set<TaskId> seen;
    TaskId id{rank, static_cast<TaskIndex>(stuck - states[rank].begin())};
    while (seen.insert(id).second) {
      chain.push_back(id);
      const std::optional<TaskId> next = wait_for.of(id);
      if (!next) refuse_unmatched(trace, id);
      id = *next;
    }
    refuse_cycle(trace, states, {std::ranges::find(chain, id), chain.end()});
  }
}

void refuse_unmatched(const Trace& trace, TaskId message) {
  const Task& task = trace[message];
  const bool sends = task.kind == Task::Kind::kSend;
  const std::string tag = task.tag == kAnyTag ? "any tag" : fmt::format("tag {}", task.tag);
  if (task.peer == kAnyRank) {
    trace.refuse(message, fmt::format("is an unmatched receive from any rank with {}: no send is "
                                      "left for it",
                                      tag));
  }
  const auto fits = [&](const Task& other) {
    return sends ? other.kind == Task::Kind::kReceive && accepts(other, message.rank, task.tag)
                 : other.kind == Task::Kind::kSend && other.peer == message.rank &&
                       accepts(task, task.peer, other.tag);
  };
  const bool has_any = std::ranges::any_of(trace.ranks[task.peer].tasks, fits);
  trace.refuse(message, fmt::format("is an unmatched {0} rank {1} with {2}: rank {1} has {3} such "
                                    "{4}{5}",
                                    sends ? "send to" : "receive from", task.peer, tag,
                                    has_any ? "too few" : "no", sends ? "receive" : "send",
                                    has_any ? "s" : ""));
}

}  // namespace sennit::workload::traces
