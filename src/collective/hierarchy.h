#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace sennit::collective {

/// Which ranks run a collective together. A rail is the ranks with the same place in their nodes.
enum class Reach : std::uint8_t {
  kAll,
  kNode,
  kRail,
  kRailInSite,
  kAcrossSites,
  /// The root, and the first rank of each other node.
  kLeaders,
};

/// Ranks that fill equal nodes in order, and then equal sites.
struct Layout {
  /// The ranks first, first + stride, and so on.
  struct Team {
    int first;
    int stride;
    int size;
  };

  int per_node = 1;
  int nodes_per_site = 1;
  int sites = 1;

  [[nodiscard]] int nodes() const { return nodes_per_site * sites; }
  [[nodiscard]] int members() const { return per_node * nodes(); }
  /// The rank's team. Leaders are not evenly spaced, and have none.
  [[nodiscard]] Team team(Reach reach, int rank) const;

  auto operator<=>(const Layout&) const = default;
};

/// The ranks of each node, by their places in it.
using Nodes = std::vector<std::vector<int>>;

/// Where ranks are: in a Layout, or in any nodes of any sites.
class Hierarchy {
 public:
  /// A rank's number in a team, and the team's size.
  struct TeamRank {
    int rank;
    int size;
  };

  explicit Hierarchy(Layout layout) : layout_(layout), ranks_(layout.members()) {}
  /// The nodes fill the sites in order, `nodes_in_sites` to each. With none there is one site.
  explicit Hierarchy(Nodes nodes, const std::vector<int>& nodes_in_sites = {});

  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] int nodes() const { return layout_.nodes(); }
  [[nodiscard]] int sites() const;
  /// A rail needs a rank in every node, so the smallest node decides how many there are.
  [[nodiscard]] int rails() const { return nodes_.empty() ? layout_.per_node : rails_; }
  /// For listed nodes, it has one site, and its `per_node` is the most that any node has.
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// Every node has as many ranks, and listed nodes are in one site.
  [[nodiscard]] bool is_even() const {
    return layout_.members() == ranks_ && layout_.sites == sites();
  }
  /// Besides that, the ranks are numbered node by node.
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }

  [[nodiscard]] int node_of(int rank) const;
  [[nodiscard]] int ranks_in(int node) const;
  [[nodiscard]] int rank_at(int node, int place) const;
  [[nodiscard]] int site_of(int node) const;
  /// `site` may be one past the last.
  [[nodiscard]] int first_node(int site) const;
  [[nodiscard]] int nodes_in(int site) const { return first_node(site + 1) - first_node(site); }

  /// The same nodes, as if nothing lay between the sites.
  [[nodiscard]] Hierarchy as_one_site() const;

  [[nodiscard]] TeamRank team_rank(Reach reach, int rank) const;
  /// The ranks of the team, by their numbers in it. Listed nodes have no one team across sites.
  [[nodiscard]] std::vector<int> members(Reach reach, int rank, int root) const;

 private:
  Layout layout_;
  int ranks_ = 0;
  int rails_ = 0;
  bool is_in_order_ = true;
  // All are empty for a Layout.
  Nodes nodes_;
  std::vector<int> first_nodes_;  // By site, and one more.
  std::vector<int> node_by_rank_;
  std::vector<int> place_by_rank_;
};

}  // namespace sennit::collective
