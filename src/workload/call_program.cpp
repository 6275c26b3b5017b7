#include "workload/call_program.h"

#include "core/check.h"

namespace sennit::workload {

CallProgram::CallProgram(const Call& call, Rank rank)
    : call_(call), member_(call.group.member_of(rank)) {
  CHECK(call.tag < kCallTags && call.lowered->plans.size() <= kMaxPlans);
}

std::optional<Operation> CallProgram::poll() {
  std::optional<Operation> operation = next();
  if (operation) ++open_;
  return operation;
}

void CallProgram::finish(std::uint64_t id) {
  --open_;
  if (id < kMaxPlans) ++ended_[id];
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

  for (std::size_t index = 0; index < lowered.plans.size(); ++index) {
    const int ready = index == 0 ? lowered.chunks : ended_[index - 1];
    if (begun_[index] > ended_[index] || begun_[index] == ready) continue;
    ++begun_[index];
    const LoweredCollective::FabricPlan& plan = lowered.plans[index];
    return Operation{index,
                     Collective{plan.spec, group_for(plan.reach), tag_of(index), lowered.skew}};
  }
  if (open_ > 0) return std::nullopt;
  phase_ = Phase::kDone;
  return joins_node() ? std::optional(pause(kCloseId, 0s)) : std::nullopt;
}

/// A node's members meet before and after, unless one plan has them all and so keeps them in step.
bool CallProgram::joins_node() const {
  const LoweredCollective& lowered = *call_.lowered;
  return lowered.layout.per_node > 1 && (lowered.plans.empty() || lowered.is_on_rails());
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
  const auto [first, stride, size] = call_.lowered->layout.team(reach, member_);
  return call_.group.part(first, stride, size);
}

}  // namespace sennit::workload
