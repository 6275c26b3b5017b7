#pragma once

#include <vector>

#include "collective/compose.h"

namespace sennit::collective {

/// Composes over nodes and sites of any sizes, with the ranks in any order.
///
/// The array is dealt to as many rails as the smallest node has ranks, and the other ranks of a
/// node work only inside it. A rail's portion is shared among its nodes in each site. Sites of
/// different sizes cut it at different points, so each piece between two cuts crosses in a team of
/// its own. Shares are padded to one length inside a site, and no padding of shares crosses between
/// sites.
///
/// The composition's `outermost` must be able to broadcast and reduce, and FP8 is for an
/// all-reduce. It forms sums, and no averages.
class PaddedComposer {
 public:
  /// Takes time in proportion to the nodes. Both arguments outlive it.
  PaddedComposer(const Composition& composition, const Hierarchy& hierarchy);

  void compose(int rank, CompositionListener& listener) const;

 private:
  class RankComposer;

  /// A range of a rail's portion that one node in each site holds.
  struct Piece {
    Range range;
    int team = 0;  // Among `teams_`.
    int home = 0;  // The site that has it first in a spreading operation, or last in a reduction.
  };

  void cut_between_sites();
  /// The part of a portion that holds the slices of a node's ranks.
  [[nodiscard]] Range slices_of(int node) const;

  const Composition& whole_;
  const Hierarchy& hierarchy_;
  /// What one rail carries of the array or, where there are slices, of each slice.
  std::int64_t strip_;
  std::int64_t portion_;
  std::vector<int> ranks_before_;           // By node.
  std::vector<std::vector<int>> teams_;     // Each has a node of every site.
  std::vector<std::vector<Piece>> pieces_;  // By node. They lie end to end in its share.
  std::vector<std::int64_t> shares_;        // By site: the longest.
};

}  // namespace sennit::collective
