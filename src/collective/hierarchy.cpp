#include "collective/hierarchy.h"

#include <algorithm>

#include "core/check.h"

namespace sennit::collective {

Layout::Team Layout::team(Reach reach, int rank) const {
  CHECK(reach != Reach::kLeaders);
  const int per_site = per_node * nodes_per_site;
  const int rail = rank % per_node;
  switch (reach) {
    case Reach::kNode:
      return {rank - rail, 1, per_node};
    case Reach::kRail:
      return {rail, per_node, nodes()};
    case Reach::kRailInSite:
      return {rank - rank % per_site + rail, per_node, nodes_per_site};
    case Reach::kAcrossSites:
      return {rank % per_site, per_site, sites};
    default:
      return {0, 1, members()};
  }
}

Hierarchy::Hierarchy(Nodes nodes)
    : layout_{1, static_cast<int>(nodes.size()), 1}, nodes_(std::move(nodes)) {
  for (const std::vector<int>& node : nodes_) {
    layout_.per_node = std::max(layout_.per_node, static_cast<int>(node.size()));
    for (const int rank : node) is_in_order_ &= rank == ranks_++;
  }
  is_in_order_ &= is_even();
  node_by_rank_.resize(ranks_);
  for (int node = 0; node < layout_.nodes(); ++node) {
    for (const int rank : nodes_[node]) node_by_rank_[rank] = node;
  }
}

int Hierarchy::node_of(int rank) const {
  return nodes_.empty() ? rank / layout_.per_node : node_by_rank_[rank];
}

int Hierarchy::rank_at(int node, int place) const {
  return nodes_.empty() ? node * layout_.per_node + place : nodes_[node][place];
}

Hierarchy::TeamRank Hierarchy::team_rank(Reach reach, int rank) const {
  if (reach == Reach::kAll) return {rank, ranks_};
  if (reach == Reach::kRail || reach == Reach::kLeaders) return {node_of(rank), layout_.nodes()};
  if (nodes_.empty()) {
    const Layout::Team team = layout_.team(reach, rank);
    return {(rank - team.first) / team.stride, team.size};
  }
  CHECK(reach == Reach::kNode);
  const std::vector<int>& node = nodes_[node_of(rank)];
  return {static_cast<int>(std::ranges::lower_bound(node, rank) - node.begin()),
          static_cast<int>(node.size())};
}

std::vector<int> Hierarchy::members(Reach reach, int rank, int root) const {
  std::vector<int> members(team_rank(reach, rank).size);
  const int place = team_rank(Reach::kNode, rank).rank;
  for (int member = 0; member < std::ssize(members); ++member) {
    if (reach == Reach::kLeaders) {
      members[member] = member == node_of(root) ? root : rank_at(member, 0);
    } else if (nodes_.empty() || reach == Reach::kAll) {
      const Layout::Team team = layout_.team(reach, rank);
      members[member] = team.first + member * team.stride;
    } else {
      members[member] =
          reach == Reach::kNode ? rank_at(node_of(rank), member) : rank_at(member, place);
    }
  }
  return members;
}

}  // namespace sennit::collective
