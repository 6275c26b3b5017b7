#include "collective/patterns.h"
#include "core/built_in.h"

namespace sennit::collective {
namespace {

/// One of two binary trees that carry half the array each (Sanders, Speck and Träff, 2009). Nodes
/// are numbered in order, so most edges join near neighbours and the odd nodes are the leaves. The
/// second tree is the first turned by one place, so no rank has children in both.
class HalfTree {
 public:
  HalfTree(const Shape& shape, int half, int rank) : shape_(shape), half_(half) {
    const int place = place_of(shape, rank);
    node_ = place == 0 ? 0 : 1 + (place - 1 + half * (shape.ranks - 2)) % (shape.ranks - 1);
  }

  [[nodiscard]] StepRange steps() const {
    if (node_ == 0) return {0, shape_.segments};
    int last = arrival_step(shape_, node_);
    for_each_child([&](int child) { last = std::max(last, arrival_step(shape_, child)); });
    return {arrival_step(shape_, node_), last + shape_.segments};
  }

  void fill(int step, Step& out) const {
    for_each_child([&](int child) { add_edge(out.sends, child, child, step); });
    if (node_ != 0) add_edge(out.receives, parent(), node_, step);
  }

 private:
  [[nodiscard]] int parent() const {
    const int bit = node_ & -node_;
    const int above = (node_ ^ bit) | (bit << 1);
    return above < shape_.ranks ? above : node_ ^ bit;
  }

  template <class Visit>
  void for_each_child(Visit visit) const {
    int reach = (node_ == 0 ? 1 << step_for_each_bit(shape_) : node_ & -node_) / 2;
    if (node_ != 0 && reach > 0) visit(node_ - reach);
    while (node_ + reach >= shape_.ranks) reach /= 2;
    if (reach > 0) visit(node_ + reach);
  }

  void add_edge(std::vector<Transfer>& transfers, int other, int lower, int step) const {
    const int place = other == 0 ? 0 : 1 + (other - 1 + half_) % (shape_.ranks - 1);
    const Slices halves(shape_.slices.elements(), 2);
    add_segment(transfers, shape_, rank_at(shape_, place), halves.offset(half_),
                halves.count(half_), step - arrival_step(shape_, lower));
  }

  const Shape& shape_;
  int half_;
  int node_;
};

int tree_broadcast_step_count(const Shape& shape) {
  return step_for_each_bit(shape) + shape.segments - 1;
}

StepRange tree_broadcast_steps(const Shape& shape, int rank) {
  const StepRange first = HalfTree(shape, 0, rank).steps();
  const StepRange second = HalfTree(shape, 1, rank).steps();
  return {std::min(first.begin, second.begin), std::max(first.end, second.end)};
}

void fill_tree_broadcast(const Shape& shape, int rank, int step, Step& out) {
  for (const int half : {0, 1}) HalfTree(shape, half, rank).fill(step, out);
}

constexpr Pattern kTreeBroadcast{.step_count = tree_broadcast_step_count,
                                 .fill = fill_tree_broadcast,
                                 .steps = tree_broadcast_steps,
                                 .pace = Pace::kPipelined,
                                 .keeps_chunks = true};

/// NCCL has trees for all-reduce alone.
Standing tree_standing(const Situation& situation) {
  const bool is_offered = situation.spans_nodes() &&
                          (situation.in_hierarchy ? has_root(situation.operation)
                                                  : situation.operation == Operation::kAllReduce);
  return is_offered ? Standing::kRival : Standing::kByNameOnly;
}

constexpr Algorithm kTree{.name = "tree",
                          .help = "Two binary trees carry half the array each, as in NCCL.",
                          .all_reduce = {backwards(kTreeBroadcast), forwards(kTreeBroadcast)},
                          .all_gather = {backwards(kBinomialScatter), forwards(kTreeBroadcast)},
                          .broadcast = {forwards(kTreeBroadcast)},
                          .scatter = {forwards(kBinomialScatter)},
                          .graph = Graph::kTree,
                          .standing = tree_standing};

}  // namespace
}  // namespace sennit::collective

SENNIT_BUILT_IN(algorithm_tree) { registry.add(sennit::collective::kTree); }
