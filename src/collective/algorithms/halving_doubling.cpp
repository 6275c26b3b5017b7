#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

/// Recursive doubling for a power of two. Otherwise Bruck's form (Bruck et al., 1997), which takes
/// no more steps or bytes.
void fill_doubling_all_gather(const Shape& shape, int rank, int step, Step& out) {
  const int held = 1 << step;
  if (std::has_single_bit(static_cast<unsigned>(shape.ranks))) {
    const int peer = rank ^ held;
    add_slices(out.sends, shape, peer, rank & -held, held);
    add_slices(out.receives, shape, peer, peer & -held, held);
    return;
  }
  const int count = std::min(held, shape.ranks - held);
  const int source = shape.ahead(rank, held);
  add_slices(out.sends, shape, shape.ahead(rank, -held), rank, count);
  add_slices(out.receives, shape, source, source, count);
}

constexpr Pattern kDoublingAllGather{.step_count = step_for_each_bit,
                                     .fill = fill_doubling_all_gather};

/// Block i makes one hop for each bit of i.
void fill_bruck_all_to_all(const Shape& shape, int rank, int step, Step& out) {
  const std::int64_t block = shape.slices.count(0);
  const int bit = 1 << step;
  const int moving = shape.ranks / (2 * bit) * bit + std::max(shape.ranks % (2 * bit) - bit, 0);
  add_relay(shape, rank, bit, {.offset = bit * block, .count = moving * block, .comb = bit * block},
            out);
}

constexpr Pattern kBruckAllToAll{
    .step_count = step_for_each_bit, .fill = fill_bruck_all_to_all, .uses_relay = true};

/// NCCL lacks it, so it is offered only for the rails of a hierarchy.
Standing halving_doubling_standing(const Situation& situation) {
  const bool is_offered = has_hierarchy(situation.operation) && situation.in_hierarchy;
  return is_offered ? Standing::kRival : Standing::kByNameOnly;
}

constexpr Algorithm kHalvingDoubling{
    .name = "halving-doubling",
    .help = "The distance between partners doubles at each step, so there are log2 N steps.",
    .all_reduce = {backwards(kDoublingAllGather), forwards(kDoublingAllGather)},
    .all_gather = {forwards(kDoublingAllGather)},
    .broadcast = {forwards(kBinomialScatter), forwards(kDoublingAllGather)},
    .scatter = {forwards(kBinomialScatter)},
    .all_to_all = {forwards(kBruckAllToAll)},
    .graph = Graph::kHypercube,
    .standing = halving_doubling_standing};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_halving_doubling) { registry.add(sennit::collective::kHalvingDoubling); }
