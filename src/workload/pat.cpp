#include "workload/pat.h"

#include "collective/patterns.h"

namespace sennit::workload {
namespace {

using collective::Shape;

/// The length of a rank's own slice and of every (2 x `distance`)th behind it, as far as the rank
/// `distance` ahead lacks them. Slices differ by one element at most, so each counts as the mean.
std::int64_t aggregated_count(const Shape& shape, int distance) {
  const std::int64_t slices = (shape.ranks + distance - 1) / (2 * distance);
  const std::int64_t elements = shape.slices.elements();
  return elements / shape.ranks * slices + elements % shape.ranks * slices / shape.ranks;
}

/// The distance halves as the messages double, so the fewest bytes go furthest.
void fill_pat_all_gather(const Shape& shape, int rank, int step, collective::Step& out) {
  const int distance = 1 << (collective::step_for_each_bit(shape) - 1 - step);
  const std::int64_t count = std::max<std::int64_t>(1, aggregated_count(shape, distance));
  add(out.sends, {shape.ahead(rank, distance), 0, count});
  add(out.receives, {shape.ahead(rank, -distance), 0, count});
}

constexpr collective::Pattern kPatAllGather{.step_count = collective::step_for_each_bit,
                                            .fill = fill_pat_all_gather};

constexpr collective::Algorithm kPatAlgorithm{
    .name = "pat", .all_gather = {forwards(kPatAllGather)}, .graph = collective::Graph::kHypercube};

}  // namespace

const collective::Algorithm& pat_algorithm() { return kPatAlgorithm; }

}  // namespace sennit::workload
