#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

/// `Way` is 1 or -1: the direction in which slices go round.
template <int Way>
void fill_ring_all_gather(const Shape& shape, int rank, int step, Step& out) {
  add_slice(out.sends, shape, shape.ahead(rank, Way), shape.ahead(rank, -Way * step));
  add_slice(out.receives, shape, shape.ahead(rank, -Way), shape.ahead(rank, -Way * (step + 1)));
}

template <int Way>
constexpr Pattern kRingAllGather{.step_count = step_for_each_peer,
                                 .fill = fill_ring_all_gather<Way>,
                                 .pace = Pace::kRing,
                                 .keeps_chunks = true};

int chain_broadcast_step_count(const Shape& shape) { return shape.ranks - 2 + shape.segments; }

StepRange chain_broadcast_steps(const Shape& shape, int rank) {
  const int place = place_of(shape, rank);
  return {std::max(place - 1, 0), std::min(place, shape.ranks - 2) + shape.segments};
}

void fill_chain_broadcast(const Shape& shape, int rank, int step, Step& out) {
  const int place = place_of(shape, rank);
  const std::int64_t count = shape.slices.elements();
  if (place < shape.ranks - 1) {
    add_segment(out.sends, shape, shape.ahead(rank, 1), 0, count, step - place);
  }
  if (place > 0) {
    add_segment(out.receives, shape, shape.ahead(rank, -1), 0, count, step - place + 1);
  }
}

constexpr Pattern kChainBroadcast{.step_count = chain_broadcast_step_count,
                                  .fill = fill_chain_broadcast,
                                  .steps = chain_broadcast_steps,
                                  .pace = Pace::kPipelined,
                                  .keeps_chunks = true};

StepRange chain_scatter_steps(const Shape& shape, int rank) {
  return {std::max(place_of(shape, rank) - 1, 0), shape.ranks - 1};
}

/// The slice with the furthest to go leaves first, so that all arrive in the last step.
void fill_chain_scatter(const Shape& shape, int rank, int step, Step& out) {
  const int place = place_of(shape, rank);
  const int bound_for = shape.ranks - 1 - (step - place);
  if (step >= place) add_slice(out.sends, shape, shape.ahead(rank, 1), rank_at(shape, bound_for));
  if (place > 0 && step >= place - 1) {
    add_slice(out.receives, shape, shape.ahead(rank, -1), rank_at(shape, bound_for - 1));
  }
}

constexpr Pattern kChainScatter{.step_count = step_for_each_peer,
                                .fill = fill_chain_scatter,
                                .steps = chain_scatter_steps,
                                .pace = Pace::kInTurn,
                                .keeps_chunks = true};

/// Block i makes i hops of one rank.
void fill_ring_all_to_all(const Shape& shape, int rank, int step, Step& out) {
  const std::int64_t block = shape.slices.count(0);
  add_relay(shape, rank, 1,
            {.offset = (step + 1) * block, .count = (shape.ranks - step - 1) * block}, out);
}

constexpr Pattern kRingAllToAll{.step_count = step_for_each_peer,
                                .fill = fill_ring_all_to_all,
                                .pace = Pace::kInTurn,
                                .uses_relay = true};

Standing ring_standing(const Situation& situation) {
  return is_personalized(situation.operation) ? Standing::kByNameOnly : Standing::kUsual;
}

/// Run backwards, the counter-rotating ring sends the same way round as the all-gather, so that
/// both halves of an all-reduce use the same connections.
constexpr Algorithm kRing{
    .name = "ring",
    .help = "Ranks talk only to their neighbours. Operations with a root run as chains.",
    .all_reduce = {backwards(kRingAllGather<-1>), forwards(kRingAllGather<1>)},
    .all_gather = {forwards(kRingAllGather<1>)},
    .broadcast = {forwards(kChainBroadcast)},
    .scatter = {forwards(kChainScatter)},
    .all_to_all = {forwards(kRingAllToAll)},
    .reduce_scatter = {backwards(kRingAllGather<-1>)},
    .graph = Graph::kRing,
    .standing = ring_standing};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_ring) { registry.add(sennit::collective::kRing); }
