#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

template <auto FillPairwise>
void fill_served_at_once(const Shape& shape, int rank, int /*step*/, Step& out) {
  const StepRange turns = served_in_turn_steps(shape, rank);
  for (int step = turns.begin; step < turns.end; ++step) FillPairwise(shape, rank, step, out);
}

template <auto Fill>
constexpr Pattern kInOneStep{
    .step_count = one_step, .fill = Fill, .pace = Pace::kAtOnce, .keeps_chunks = true};

Standing direct_standing(const Situation& situation) {
  if (is_large_all_to_all(situation)) return Standing::kRival;
  if (is_personalized(situation.operation)) return Standing::kUsual;
  const bool is_dda_form = situation.operation == Operation::kAllGather ||
                           situation.operation == Operation::kReduceScatter;
  return is_dda_form ? rival_with_dda(situation) : Standing::kByNameOnly;
}

constexpr Algorithm kDirect{
    .name = "direct",
    .help = "Every message goes straight to its receiver, and all start at once.",
    .all_reduce = {backwards(kDirectAllGather), forwards(kDirectAllGather)},
    .all_gather = {forwards(kDirectAllGather)},
    .broadcast = {forwards(kInOneStep<fill_served_at_once<fill_pairwise_broadcast>>)},
    .scatter = {forwards(kInOneStep<fill_served_at_once<fill_pairwise_scatter>>)},
    .all_to_all = {forwards(kInOneStep<fill_all_at_once<fill_pairwise_all_to_all>>)},
    .sums_once = true,
    .standing = direct_standing};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_direct) { registry.add(sennit::collective::kDirect); }
