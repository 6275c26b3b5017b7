#include "workload/flow_list.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "core/random.h"
#include "core/ring.h"
#include "core/strings.h"

namespace sennit::workload {
namespace {

/// Trigger ids are below this, so a flow's own tag never collides with one.
constexpr Tag kFirstFlowTag = Tag{1} << 31;

}  // namespace

class FlowList::RankProgram final : public Program {
 public:
  RankProgram(const FlowList& list, Rank rank)
      : list_(list), rank_(rank), own_(list.by_rank_[rank]) {
    release_timed_flows({});
    for (const std::uint32_t flow : own_.receiving) {
      add(Step::kDelivery, flow, Receive{list_.flows_[flow].from, kFirstFlowTag + flow});
    }
    for (const std::uint32_t trigger : own_.triggers) {
      add(Step::kActivation, trigger, Receive{kAnyRank, trigger});
    }
  }

  std::optional<Operation> poll() override {
    if (ready_.empty()) return std::nullopt;
    const Operation operation = ready_.front();
    ready_.pop_front();
    return operation;
  }

  void finish(std::uint64_t id) override {
    const auto subject = static_cast<std::uint32_t>(id);
    switch (step_of(id)) {
      case Step::kStartTime:
        return release_timed_flows(list_.flows_[subject].start);
      case Step::kFlow:
        return activate(list_.flows_[subject].on_acknowledged);
      case Step::kDelivery:
        return activate(list_.flows_[subject].on_delivered);
      case Step::kActivation:
        return count_activation(subject);
      case Step::kSignal:
        return;
    }
  }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    if (step_of(id) != Step::kActivation) return {};
    const auto trigger = static_cast<std::uint32_t>(id);
    const auto found = progress_.find(trigger);
    const Progress progress = found == progress_.end() ? Progress{} : found->second;
    const auto [needed, flow] = listener_of(trigger).waiting[progress.released];
    return fmt::format("trigger {}, to start its flow to rank {}; it has had {} of {}", trigger,
                       list_.flows_[flow].to, progress.activations,
                       format_count(needed, "activation"));
  }

 private:
  enum class Step : std::uint8_t { kStartTime, kFlow, kDelivery, kActivation, kSignal };

  struct Progress {
    int activations = 0;
    std::size_t released = 0;
  };

  static Step step_of(std::uint64_t id) { return static_cast<Step>(id >> 32); }

  template <class Action>
  void add(Step step, std::uint32_t subject, const Action& action) {
    ready_.push_back({static_cast<std::uint64_t>(step) << 32 | subject, action});
  }

  [[nodiscard]] const Listener& listener_of(std::uint32_t trigger) const {
    return list_.listeners_.at(trigger).at(rank_);
  }

  void start(std::uint32_t index) {
    const Flow& flow = list_.flows_[index];
    add(Step::kFlow, index,
        Send{flow.to, flow.size, flow.on_delivered != 0 ? kFirstFlowTag + index : kNoTag});
  }

  void release_timed_flows(Duration now) {
    for (; next_timed_ < own_.timed.size(); ++next_timed_) {
      const std::uint32_t flow = own_.timed[next_timed_];
      if (list_.flows_[flow].start > now) {
        return add(Step::kStartTime, flow, Timer{list_.flows_[flow].start});
      }
      start(flow);
    }
  }

  void activate(std::uint32_t trigger) {
    const auto listeners = list_.listeners_.find(trigger);
    if (listeners == list_.listeners_.end()) return;
    for (const auto& [rank, listener] : listeners->second) {
      add(Step::kSignal, trigger, Signal{rank, trigger});
    }
  }

  void count_activation(std::uint32_t trigger) {
    Progress& progress = progress_[trigger];
    ++progress.activations;
    for (const auto& waiting = listener_of(trigger).waiting; progress.released < waiting.size();
         ++progress.released) {
      if (waiting[progress.released].activations > progress.activations) {
        return add(Step::kActivation, trigger, Receive{kAnyRank, trigger});
      }
      start(waiting[progress.released].flow);
    }
    progress_.erase(trigger);
  }

  const FlowList& list_;
  Rank rank_;
  const RankFlows& own_;
  std::size_t next_timed_ = 0;
  Ring<Operation> ready_;
  std::map<std::uint32_t, Progress> progress_;
};

FlowList::FlowList(std::vector<Flow> flows, const std::vector<Trigger>& triggers)
    : flows_(std::move(flows)) {
  std::map<std::uint32_t, Trigger> by_id;
  for (const Trigger& trigger : triggers) by_id[trigger.id] = trigger;
  for (std::uint32_t index = 0; index < flows_.size(); ++index) {
    const Flow& flow = flows_[index];
    if (flow.on_delivered != 0) flows_of(flow.to).receiving.push_back(index);
    if (flow.awaits == 0) {
      flows_of(flow.from).timed.push_back(index);
      continue;
    }
    Trigger& trigger = by_id.at(flow.awaits);
    Listener& listener = listeners_[trigger.id][flow.from];
    if (listener.waiting.empty()) flows_of(flow.from).triggers.push_back(trigger.id);
    listener.waiting.push_back(
        {trigger.one_each ? trigger.activations++ : trigger.activations, index});
  }
  for (RankFlows& own : by_rank_) {
    std::ranges::sort(own.timed, {},
                      [&](std::uint32_t flow) { return std::pair(flows_[flow].start, flow); });
  }
}

std::optional<double> FlowList::rough_bytes() const {
  double bytes = 0;
  for (const Flow& flow : flows_) bytes += std::max(static_cast<double>(flow.size), kLeastMessage);
  return bytes;
}

std::unique_ptr<Program> FlowList::program(Rank rank) const {
  if (rank >= std::ssize(by_rank_)) return nullptr;
  const RankFlows& own = by_rank_[rank];
  if (own.timed.empty() && own.receiving.empty() && own.triggers.empty()) return nullptr;
  return std::make_unique<RankProgram>(*this, rank);
}

FlowList::RankFlows& FlowList::flows_of(Rank rank) {
  if (rank >= std::ssize(by_rank_)) by_rank_.resize(rank + 1);
  return by_rank_[rank];
}

std::vector<Flow> permutation(int ranks, Bytes size, std::uint64_t seed) {
  std::vector<Rank> peers(ranks);
  std::iota(peers.begin(), peers.end(), 0);
  const auto has_fixed_point = [&] {
    return std::ranges::any_of(peers,
                               [&](const Rank& peer) { return peer == &peer - peers.data(); });
  };
  // This is rejection sampling of a derangement. About 1/e of all shuffles have no fixed point, and
  // retrying keeps them equally likely.
  for (Random random(seed); has_fixed_point();) random.shuffle(std::span(peers));
  std::vector<Flow> flows;
  flows.reserve(ranks);
  for (Rank rank = 0; rank < ranks; ++rank) flows.push_back({rank, peers[rank], size});
  return flows;
}

std::vector<Flow> incast(int senders, Bytes size) {
  std::vector<Flow> flows;
  for (Rank rank = 1; rank <= senders; ++rank) flows.push_back({rank, 0, size});
  return flows;
}

}  // namespace sennit::workload
