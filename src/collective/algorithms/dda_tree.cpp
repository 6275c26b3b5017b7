#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

constexpr Algorithm kDdaTree{
    .name = "dda-tree",
    .help = "An all-reduce by Direct Data Access in two steps: reduce-scatter, then all-gather.",
    .all_reduce = {backwards(kDirectAllGather), forwards(kDirectAllGather)},
    .sums_once = true,
    .direct_access = true,
    .standing = rival_with_dda};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_dda_tree) { registry.add(sennit::collective::kDdaTree); }
