#include "workload/teams.h"

#include <numeric>

namespace sennit::workload {

using collective::Reach;

Teams::Teams(collective::Hierarchy hierarchy) : hierarchy_(std::move(hierarchy)) {
  if (hierarchy_.is_in_order()) return;
  const auto select = [&](Reach reach, int node, int place) {
    const int first = hierarchy_.rank_at(node, place);
    Selection selection{hierarchy_.members(reach, first, 0)};
    for (int& member : selection.strides) member -= first;
    selection.ascending.resize(selection.strides.size());
    std::iota(selection.ascending.begin(), selection.ascending.end(), 0);
    std::ranges::sort(selection.ascending, {},
                      [&](int member) { return selection.strides[member]; });
    return selection;
  };
  for (int node = 0; node < hierarchy_.nodes(); ++node) {
    nodes_.push_back(select(Reach::kNode, node, 0));
  }
  for (int rail = 0; rail < hierarchy_.rails(); ++rail) {
    rails_.push_back(select(Reach::kRail, 0, rail));
  }
  for (int site = 0; site < hierarchy_.sites(); ++site) {
    for (int rail = 0; rail < hierarchy_.rails(); ++rail) {
      rails_in_sites_.push_back(select(Reach::kRailInSite, hierarchy_.first_node(site), rail));
    }
  }
}

Group Teams::team(Reach reach, const Group& whole, int member) const {
  if (reach == Reach::kAll) return whole;
  if (nodes_.empty()) {
    const auto [first, stride, size] = hierarchy_.layout().team(reach, member);
    return whole.part(first, stride, size);
  }
  const int node = hierarchy_.node_of(member);
  const int rail = hierarchy_.team_rank(Reach::kNode, member).rank;
  const Selection& selection =
      reach == Reach::kNode   ? nodes_[node]
      : reach == Reach::kRail ? rails_[rail]
                              : rails_in_sites_[hierarchy_.site_of(node) * rails_.size() + rail];
  const auto [own, size] = hierarchy_.team_rank(reach, member);
  Group team = whole.part(member - selection.strides[own], 1, size);
  team.selection = &selection;
  return team;
}

}  // namespace sennit::workload
