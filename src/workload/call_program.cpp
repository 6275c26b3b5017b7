#include "workload/call_program.h"

#include "core/check.h"

namespace sennit::workload {

CallProgram::CallProgram(const Call& call, Rank rank)
    : call_(call), member_(call.group.member_of(rank)) {
  CHECK(call.tag < kCallTags && call.recipe->stages.size() <= kMaxStages);
}

std::optional<Operation> CallProgram::poll() {
  std::optional<Operation> operation = next();
  if (operation) ++open_;
  return operation;
}

void CallProgram::finish(std::uint64_t id) {
  --open_;
  if (id < kMaxStages) ++ended_[id];
}

std::optional<Operation> CallProgram::next() {
  const Recipe& recipe = *call_.recipe;
  if (phase_ == Phase::kLead) {
    phase_ = recipe.stages.empty() ? Phase::kDone : Phase::kFloor;
    const Duration lead = recipe.stages.empty() ? recipe.estimate : recipe.lead;
    if (lead > 0s || joins_node()) return pause(kLeadId, lead);
  }
  if (phase_ == Phase::kFloor && open_ == 0) {
    phase_ = Phase::kStages;
    if (recipe.floor > 0s) return Operation{kFloorId, Compute{recipe.floor}};
  }
  if (phase_ != Phase::kStages) return std::nullopt;

  for (std::size_t index = 0; index < recipe.stages.size(); ++index) {
    const int ready = index == 0 ? recipe.chunks : ended_[index - 1];
    if (begun_[index] > ended_[index] || begun_[index] == ready) continue;
    ++begun_[index];
    const Recipe::Stage& stage = recipe.stages[index];
    return Operation{index,
                     Collective{stage.spec, group_for(stage.reach), tag_of(index), recipe.skew}};
  }
  if (open_ > 0) return std::nullopt;
  phase_ = Phase::kDone;
  return joins_node() ? std::optional(pause(kCloseId, 0s)) : std::nullopt;
}

/// A plan over all members needs no more to hold a node's together.
bool CallProgram::joins_node() const {
  const Recipe& recipe = *call_.recipe;
  return recipe.layout.per_node > 1 &&
         (recipe.stages.empty() || recipe.stages[0].reach != Recipe::Reach::kAll);
}

Tag CallProgram::tag_of(std::uint64_t id) const {
  return (kCallTags + call_.tag) * 8 + static_cast<Tag>(id);
}

Operation CallProgram::pause(std::uint64_t id, Duration duration) const {
  if (!joins_node()) return {id, Compute{duration}};
  const int per_node = call_.recipe->layout.per_node;
  return {id,
          Meet{call_.group.part(member_ - member_ % per_node, 1, per_node), tag_of(id), duration}};
}

Group CallProgram::group_for(Recipe::Reach reach) const {
  const auto [per_node, nodes_per_site, sites] = call_.recipe->layout;
  const int per_site = per_node * nodes_per_site;
  const int rail = member_ % per_node;
  switch (reach) {
    case Recipe::Reach::kAll:
      break;
    case Recipe::Reach::kRail:
      return call_.group.part(rail, per_node, nodes_per_site * sites);
    case Recipe::Reach::kRailInSite:
      return call_.group.part(member_ - member_ % per_site + rail, per_node, nodes_per_site);
    case Recipe::Reach::kAcrossSites:
      return call_.group.part(member_ % per_site, per_site, sites);
  }
  return call_.group;
}

}  // namespace sennit::workload
