#pragma once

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

  bool operator==(const Layout&) const = default;
};

/// The ranks of each node, in ascending order.
using Nodes = std::vector<std::vector<int>>;

/// Where ranks are: in a Layout, or in any nodes of one site.
class Hierarchy {
 public:
  /// A rank's number in a team, and the team's size.
  struct TeamRank {
    int rank;
    int size;
  };

  explicit Hierarchy(Layout layout) : layout_(layout), ranks_(layout.members()) {}
  explicit Hierarchy(Nodes nodes);

  [[nodiscard]] int ranks() const { return ranks_; }
  /// Its `per_node` is the most that any node has.
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// Every node has as many ranks.
  [[nodiscard]] bool is_even() const { return layout_.members() == ranks_; }
  /// Besides that, the ranks are numbered node by node.
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }

  [[nodiscard]] TeamRank team_rank(Reach reach, int rank) const;
  /// The ranks of the team, by their numbers in it.
  [[nodiscard]] std::vector<int> members(Reach reach, int rank, int root) const;

 private:
  [[nodiscard]] int node_of(int rank) const;
  [[nodiscard]] int rank_at(int node, int place) const;

  Layout layout_;
  int ranks_ = 0;
  bool is_in_order_ = true;
  // Both are empty for a Layout.
  Nodes nodes_;
  std::vector<int> node_by_rank_;
};

}  // namespace sennit::collective
