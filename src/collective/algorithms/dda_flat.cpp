#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

void fill_whole_exchange(const Shape& shape, int rank, int step, Step& out) {
  const std::int64_t count = shape.slices.elements();
  add(out.sends, {shape.ahead(rank, step + 1), 0, count, Action::kReduce});
  add(out.receives, {shape.ahead(rank, -step - 1), 0, count, Action::kReduce});
}

constexpr Pattern kFlatAllReduce{.step_count = one_step,
                                 .fill = fill_all_at_once<fill_whole_exchange>,
                                 .pace = Pace::kAtOnce,
                                 .keeps_chunks = true};

constexpr Algorithm kDdaFlat{
    .name = "dda-flat",
    .help = "An all-reduce by Direct Data Access in one step: every rank sums every array.",
    .all_reduce = {forwards(kFlatAllReduce)},
    .sums_once = true,
    .direct_access = true,
    .standing = rival_with_dda};

}  // namespace

Spec barrier_spec(int ranks) { return {Operation::kAllReduce, &kDdaFlat, ranks, 1}; }

}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_dda_flat) { registry.add(sennit::collective::kDdaFlat); }
