#include "workload/call_program.h"

#include "core/check.h"

namespace sennit::workload {

CallProgram::CallProgram(const Call& call, Rank rank)
    : call_(call), member_(call.group.member_of(rank)), plans_(call.lowered->plans) {
  const LoweredCollective& lowered = *call.lowered;
  const collective::Hierarchy& hierarchy = lowered.hierarchy();
  if (lowered.plans_by_node) plans_ = (*lowered.plans_by_node)[hierarchy.node_of(member_)];
  if (!hierarchy.is_in_order() && lowered.is_on_rails() &&
      hierarchy.team_rank(collective::Reach::kNode, member_).rank >= hierarchy.rails()) {
    plans_ = {};
  }
  CHECK(call.tag < kCallTags && plans_.size() <= kMaxPlans);
}

std::optional<Operation> CallProgram::poll() {
  std::optional<Operation> operation = next();
  if (operation) ++open_;
  return operation;
}

void CallProgram::finish(std::uint64_t id) {
  --open_;
  if (id < kMaxPlans) ++ended_[id];
  if (id == kSendId) --crossing_->open_sends;
  if (id == kReceiveId) --crossing_->open_receives;
}

std::string CallProgram::explain_wait(std::uint64_t /*id*/) const {
  return "its part of a collective between sites";
}

std::optional<Operation> CallProgram::next() {
  const LoweredCollective& lowered = *call_.lowered;
  if (phase_ == Phase::kLead) {
    phase_ = lowered.plans.empty() ? Phase::kDone : Phase::kFloor;
    const Duration lead = lowered.plans.empty() ? lowered.estimate : lowered.lead;
    if (lead > 0s || joins_node()) return pause(kLeadId, lead);
  }
  if (phase_ == Phase::kFloor && open_ == 0) {
    phase_ = Phase::kPlans;
    if (lowered.floor > 0s) return Operation{kFloorId, Compute{lowered.floor, {.links = 1}}};
  }
  if (phase_ != Phase::kPlans) return std::nullopt;

  if (std::optional<Operation> message = next_message()) return message;
  if (std::optional<Operation> plan = next_plan()) return plan;
  if (open_ > 0) return std::nullopt;
  phase_ = Phase::kDone;
  return joins_node() ? std::optional(pause(kCloseId, 0s)) : std::nullopt;
}

std::optional<Operation> CallProgram::next_plan() {
  const LoweredCollective& lowered = *call_.lowered;
  for (std::size_t index = 0; index < plans_.size(); ++index) {
    const int ready = index == 0 ? lowered.chunks : ended_[index - 1];
    if (begun_[index] > ended_[index] || begun_[index] == ready) continue;
    ++begun_[index];
    const LoweredCollective::FabricPlan& plan = plans_[index];
    if (!plan.exchanges.empty()) {
      crossing_ = {.plan = index};
      return next_message();
    }
    // A node with nothing to send across has fewer plans than the others of its site.
    const Tag tag =
        tag_of(lowered.plans_by_node ? std::size_t{reduces(plan.spec.operation)} : index);
    Skew skew = lowered.skew;
    if (lowered.loads_by_rail) {
      const int rail = lowered.hierarchy().team_rank(collective::Reach::kNode, member_).rank;
      skew.loads = &(*lowered.loads_by_rail)[rail];
    }
    return Operation{index, Collective{plan.spec, group_for(plan.reach), tag, skew}};
  }
  return std::nullopt;
}

/// As in any plan, a step waits for the receives before it, and the end waits for the sends too.
std::optional<Operation> CallProgram::next_message() {
  if (!crossing_) return std::nullopt;
  Crossing& at = *crossing_;
  const collective::Hierarchy& hierarchy = call_.lowered->hierarchy();
  const int rail = hierarchy.team_rank(collective::Reach::kNode, member_).rank;
  const auto peer_in = [&](int node) { return call_.group.rank_of(hierarchy.rank_at(node, rail)); };
  for (const auto& steps = plans_[at.plan].exchanges; at.step < steps.size(); ++at.step) {
    const auto& [sends, sources] = steps[at.step];
    if (at.posted < sends.size()) {
      ++at.open_sends;
      const auto [node, size] = sends[at.posted++];
      return Operation{kSendId, Send{peer_in(node), size, tag_of(kSendId)}};
    }
    if (at.posted < sends.size() + sources.size()) {
      ++at.open_receives;
      const int node = sources[at.posted++ - sends.size()];
      return Operation{kReceiveId, Receive{peer_in(node), tag_of(kSendId)}};
    }
    if (at.open_receives > 0) return std::nullopt;
    at.posted = 0;
  }
  if (at.open_sends > 0) return std::nullopt;
  ++ended_[at.plan];
  crossing_.reset();
  return std::nullopt;
}

/// A node's members meet before and after, unless one plan has them all and so keeps them in step.
bool CallProgram::joins_node() const {
  const LoweredCollective& lowered = *call_.lowered;
  const collective::Hierarchy& hierarchy = lowered.hierarchy();
  return hierarchy.layout().per_node > 1 && hierarchy.ranks_in(hierarchy.node_of(member_)) > 1 &&
         (lowered.plans.empty() || lowered.is_on_rails());
}

Tag CallProgram::tag_of(std::uint64_t id) const {
  return (kCallTags + call_.tag) * 8 + static_cast<Tag>(id);
}

Operation CallProgram::pause(std::uint64_t id, Duration duration) const {
  // A lead is only latency. A collective inside one node has its bytes' time in the same pause.
  GpuUse use;
  if (call_.lowered->plans.empty() && duration > 0s) {
    use.links = static_cast<float>(to_seconds(call_.lowered->floor) / to_seconds(duration));
  }
  if (!joins_node()) return {id, Compute{duration, use}};
  return {id, LocalCollective{group_for(collective::Reach::kNode), tag_of(id), duration, use}};
}

Group CallProgram::group_for(collective::Reach reach) const {
  return call_.lowered->teams->team(reach, call_.group, member_);
}

}  // namespace sennit::workload
