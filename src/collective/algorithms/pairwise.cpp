#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

template <auto Fill>
constexpr Pattern kOnePeerAStep{
    .step_count = step_for_each_peer, .fill = Fill, .pace = Pace::kInTurn, .keeps_chunks = true};

/// The root receives nothing, so none of its sends waits for another.
template <auto Fill>
constexpr Pattern kServedInTurn{.step_count = step_for_each_peer,
                                .fill = Fill,
                                .steps = served_in_turn_steps,
                                .pace = Pace::kAtOnce,
                                .keeps_chunks = true};

constexpr const Pattern& kPairwiseAllGather = kOnePeerAStep<fill_pairwise_all_gather>;

Standing pairwise_standing(const Situation& situation) {
  return is_large_all_to_all(situation) ? Standing::kUsual : Standing::kByNameOnly;
}

constexpr Algorithm kPairwise{
    .name = "pairwise",
    .help = "Every message goes straight to its receiver, one peer a step.",
    .all_reduce = {backwards(kPairwiseAllGather), forwards(kPairwiseAllGather)},
    .all_gather = {forwards(kPairwiseAllGather)},
    .broadcast = {forwards(kServedInTurn<fill_pairwise_broadcast>)},
    .scatter = {forwards(kServedInTurn<fill_pairwise_scatter>)},
    .all_to_all = {forwards(kOnePeerAStep<fill_pairwise_all_to_all>)},
    .standing = pairwise_standing};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_pairwise) { registry.add(sennit::collective::kPairwise); }
