#pragma once

#include <bit>

#include "collective/plan.h"

// What several of the built-in algorithms share.
namespace sennit::collective {

inline int one_step(const Shape& /*shape*/) { return 1; }
inline int step_for_each_peer(const Shape& shape) { return shape.ranks - 1; }
inline int step_for_each_bit(const Shape& shape) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(shape.ranks - 1)));
}

/// A rank's place is its distance ahead of the root.
inline int place_of(const Shape& shape, int rank) { return shape.ahead(rank, -shape.root); }
inline int rank_at(const Shape& shape, int place) { return shape.ahead(shape.root, place); }

/// The step in which data first reaches a node of a binary or binomial tree. In both, a node's
/// height is the position of its lowest set bit.
inline int arrival_step(const Shape& shape, int node) {
  return step_for_each_bit(shape) - 1 - std::countr_zero(static_cast<unsigned>(node));
}

/// Adds neighbouring slices as one message, or as two where they wrap round the array's end.
void add_slices(std::vector<Transfer>& transfers, const Shape& shape, int peer, int first,
                int count);

/// Adds one of the segments that pipeline `count` elements from `offset`, if there is such a one.
void add_segment(std::vector<Transfer>& transfers, const Shape& shape, int peer,
                 std::int64_t offset, std::int64_t count, int segment);

/// Moves relay blocks `distance` ranks ahead, where they keep their place.
void add_relay(const Shape& shape, int rank, int distance, Transfer blocks, Step& out);

// In step s of these, a rank sends to the one s + 1 ahead of it.
void fill_pairwise_all_gather(const Shape& shape, int rank, int step, Step& out);
void fill_pairwise_all_to_all(const Shape& shape, int rank, int step, Step& out);

// In step s of these, the root serves the rank s + 1 ahead of it.
void fill_pairwise_broadcast(const Shape& shape, int rank, int step, Step& out);
void fill_pairwise_scatter(const Shape& shape, int rank, int step, Step& out);
StepRange served_in_turn_steps(const Shape& shape, int rank);

/// Fills the one step of a direct pattern with all the steps of a pairwise one.
template <auto FillPairwise>
void fill_all_at_once(const Shape& shape, int rank, int /*step*/, Step& out) {
  for (int step = 0; step < shape.ranks - 1; ++step) FillPairwise(shape, rank, step, out);
}

extern const Pattern kDirectAllGather;
extern const Pattern kBinomialScatter;

/// Up to here, a simulated library starts all the messages of an all-to-all at once. Beyond it,
/// they go in turn unless that is clearly slower.
inline constexpr int kMaxDirectRanks = 512;

constexpr bool is_large_all_to_all(const Situation& situation) {
  return situation.operation == Operation::kAllToAll && situation.spans_nodes() &&
         situation.ranks > kMaxDirectRanks;
}

/// RCCLX offers Direct Data Access inside a node.
constexpr Standing rival_with_dda(const Situation& situation) {
  return situation.dda && !situation.spans_nodes() ? Standing::kRival : Standing::kByNameOnly;
}

}  // namespace sennit::collective
