#include "collective/hierarchy.h"

#include <algorithm>
#include <limits>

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

Hierarchy::Hierarchy(Nodes nodes, const std::vector<int>& nodes_in_sites)
    : layout_{1, static_cast<int>(nodes.size()), 1},
      rails_(std::numeric_limits<int>::max()),
      nodes_(std::move(nodes)),
      first_nodes_{0} {
  for (const int count : nodes_in_sites) first_nodes_.push_back(first_nodes_.back() + count);
  if (nodes_in_sites.empty()) first_nodes_.push_back(layout_.nodes());
  CHECK(first_nodes_.back() == layout_.nodes());
  for (const std::vector<int>& node : nodes_) {
    layout_.per_node = std::max(layout_.per_node, static_cast<int>(node.size()));
    rails_ = std::min(rails_, static_cast<int>(node.size()));
    for (const int rank : node) is_in_order_ &= rank == ranks_++;
  }
  is_in_order_ &= is_even();
  node_by_rank_.resize(ranks_);
  place_by_rank_.resize(ranks_);
  for (int node = 0; node < layout_.nodes(); ++node) {
    for (int place = 0; place < ranks_in(node); ++place) {
      node_by_rank_[rank_at(node, place)] = node;
      place_by_rank_[rank_at(node, place)] = place;
    }
  }
}

int Hierarchy::sites() const {
  return nodes_.empty() ? layout_.sites : static_cast<int>(first_nodes_.size()) - 1;
}

int Hierarchy::node_of(int rank) const {
  return nodes_.empty() ? rank / layout_.per_node : node_by_rank_[rank];
}

int Hierarchy::ranks_in(int node) const {
  return nodes_.empty() ? layout_.per_node : static_cast<int>(nodes_[node].size());
}

int Hierarchy::rank_at(int node, int place) const {
  return nodes_.empty() ? node * layout_.per_node + place : nodes_[node][place];
}

int Hierarchy::site_of(int node) const {
  if (nodes_.empty()) return node / layout_.nodes_per_site;
  return static_cast<int>(std::ranges::upper_bound(first_nodes_, node) - first_nodes_.begin()) - 1;
}

int Hierarchy::first_node(int site) const {
  return nodes_.empty() ? site * layout_.nodes_per_site : first_nodes_[site];
}

Hierarchy Hierarchy::as_one_site() const {
  return nodes_.empty() ? Hierarchy(Layout{layout_.per_node, nodes(), 1}) : Hierarchy(nodes_);
}

Hierarchy::TeamRank Hierarchy::team_rank(Reach reach, int rank) const {
  const int node = node_of(rank);
  switch (reach) {
    case Reach::kNode:
      return {nodes_.empty() ? rank % layout_.per_node : place_by_rank_[rank], ranks_in(node)};
    case Reach::kRail:
    case Reach::kLeaders:
      return {node, nodes()};
    case Reach::kRailInSite:
      return {node - first_node(site_of(node)), nodes_in(site_of(node))};
    case Reach::kAcrossSites:
      return {site_of(node), sites()};
    default:
      return {rank, ranks_};
  }
}

std::vector<int> Hierarchy::members(Reach reach, int rank, int root) const {
  CHECK(reach != Reach::kAcrossSites || nodes_.empty());
  const auto [own, size] = team_rank(reach, rank);
  std::vector<int> members(size);
  const int node = node_of(rank);
  const int place = team_rank(Reach::kNode, rank).rank;
  for (int member = 0; member < size; ++member) {
    if (reach == Reach::kLeaders) {
      members[member] = member == node_of(root) ? root : rank_at(member, 0);
    } else if (nodes_.empty() || reach == Reach::kAll) {
      const Layout::Team team = layout_.team(reach, rank);
      members[member] = team.first + member * team.stride;
    } else {
      members[member] =
          reach == Reach::kNode ? rank_at(node, member) : rank_at(node - own + member, place);
    }
  }
  return members;
}

}  // namespace sennit::collective
