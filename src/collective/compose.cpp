#include "collective/compose.h"

#include <algorithm>

#include "collective/padded_composer.h"
#include "core/check.h"
#include "sennit/units.hpp"

namespace sennit::collective {
namespace {

constexpr Location kInputStart{Buffer::kInput};
constexpr Location kOutputStart{Buffer::kOutput};

class HierarchyComposer {
 public:
  HierarchyComposer(const Composition& composition, const Hierarchy& hierarchy, int rank,
                    CompositionListener& listener)
      : whole_(composition), hierarchy_(hierarchy), rank_(rank), listener_(listener) {
    const Layout& layout = hierarchy.layout();
    if (layout.per_node > 1) levels_[++last_] = Reach::kNode;
    if (layout.sites > 1 && layout.nodes_per_site > 1) levels_[++last_] = Reach::kRailInSite;
    levels_[++last_] = layout.sites > 1 ? Reach::kAcrossSites : Reach::kRail;
  }

  void compose() {
    switch (whole_.operation) {
      case Operation::kAllReduce:
        return all_reduce(0, kInputStart, kOutputStart, whole_.count);
      case Operation::kReduceScatter:
        return reduce_scatter();
      case Operation::kAllGather:
        return all_gather();
      default:
        return share_of(whole_.count, Reach::kNode) * team_rank(Reach::kNode).size == whole_.count
                   ? rooted_on_every_rail()
                   : rooted_through_leaders();
    }
  }

 private:
  [[nodiscard]] Hierarchy::TeamRank team_rank(Reach reach) const {
    return hierarchy_.team_rank(reach, rank_);
  }

  /// How many of `count` elements each member of a team carries to the next level.
  [[nodiscard]] std::int64_t share_of(std::int64_t count, Reach reach) const {
    return whole_.uses_every_rail && hierarchy_.is_even() ? count / team_rank(reach).size : 0;
  }

  Location allocate(std::int64_t count) {
    scratch_ += count;
    listener_.need_scratch(scratch_);
    return {Buffer::kScratch, scratch_ - count};
  }

  void run(Reach reach, Operation operation, Location input, Location output, std::int64_t count,
           int root = 0, int repeats = 1) {
    const bool is_outermost = reach != Reach::kNode && reach != Reach::kRailInSite;
    const Algorithm* inner = reach == Reach::kNode ? whole_.in_node : whole_.in_site;
    listener_.run({reach, operation, is_outermost ? whole_.outermost : inner, input, output, count,
                   root, is_outermost && whole_.fp8, repeats});
  }

  /// Each member of a team carries a share to the next level, and the first carries what is left.
  void all_reduce(int level, Location input, Location output, std::int64_t count) {
    const Reach reach = levels_[level];
    if (level == last_) return run(reach, Operation::kAllReduce, input, output, count);

    const auto [place, size] = team_rank(reach);
    const std::int64_t share = share_of(count, reach);
    if (share > 0) {
      const Location own = output + place * share;
      run(reach, Operation::kReduceScatter, input, own, share);
      all_reduce(level + 1, own, own, share);
      run(reach, Operation::kAllGather, own, output, share);
    }
    const std::int64_t done = share * size;
    if (done == count) return;
    const Location rest = output + done;
    run(reach, Operation::kReduce, input + done, rest, count - done);
    if (place == 0) all_reduce(level + 1, rest, rest, count - done);
    run(reach, Operation::kBroadcast, rest, rest, count - done);
  }

  /// After each level, a rank holds the slices of the ranks that have its place at that level.
  void reduce_scatter() {
    if (!hierarchy_.is_in_order()) {
      const Location sums = allocate(hierarchy_.ranks() * whole_.count);
      all_reduce(0, kInputStart, sums, hierarchy_.ranks() * whole_.count);
      return listener_.copy(sums + rank_ * whole_.count, kOutputStart, whole_.count);
    }
    Location from = kInputStart;
    int slices = hierarchy_.ranks();
    for (int level = 0; level <= last_; ++level) {
      slices /= team_rank(levels_[level]).size;
      const Location to = level == last_ ? kOutputStart : allocate(slices * whole_.count);
      run(levels_[level], Operation::kReduceScatter, from, to, whole_.count, 0, slices);
      from = to;
    }
  }

  void all_gather() {
    Location from = kInputStart;
    int slices = 1;
    for (int level = last_; level >= 0; --level) {
      const int gathered = slices * team_rank(levels_[level]).size;
      const Location to = level == 0 ? kOutputStart : allocate(gathered * whole_.count);
      run(levels_[level], Operation::kAllGather, from, to, whole_.count, 0, slices);
      from = to;
      slices = gathered;
    }
  }

  /// The root's node deals the array out to the rails, or gathers it from them.
  void rooted_on_every_rail() {
    const std::int64_t share = share_of(whole_.count, Reach::kNode);
    const int root_node = hierarchy_.team_rank(Reach::kRail, whole_.root).rank;
    const int root_place = hierarchy_.team_rank(Reach::kNode, whole_.root).rank;
    const bool is_with_root = team_rank(Reach::kRail).rank == root_node;
    if (whole_.operation == Operation::kBroadcast) {
      const Location own = kOutputStart + team_rank(Reach::kNode).rank * share;
      if (is_with_root) run(Reach::kNode, Operation::kScatter, kInputStart, own, share, root_place);
      run(Reach::kRail, Operation::kBroadcast, own, own, share, root_node);
      return run(Reach::kNode, Operation::kAllGather, own, kOutputStart, share);
    }
    const Location own = allocate(share);
    run(Reach::kNode, Operation::kReduceScatter, kInputStart, own, share);
    run(Reach::kRail, Operation::kReduce, own, own, share, root_node);
    if (is_with_root) run(Reach::kNode, Operation::kGather, own, kOutputStart, share, root_place);
  }

  void rooted_through_leaders() {
    const std::int64_t count = whole_.count;
    const int root_node = hierarchy_.team_rank(Reach::kLeaders, whole_.root).rank;
    const int leader = team_rank(Reach::kLeaders).rank == root_node
                           ? hierarchy_.team_rank(Reach::kNode, whole_.root).rank
                           : 0;
    const bool leads = team_rank(Reach::kNode).rank == leader;
    if (whole_.operation == Operation::kBroadcast) {
      if (leads)
        run(Reach::kLeaders, whole_.operation, kInputStart, kOutputStart, count, root_node);
      return run(Reach::kNode, whole_.operation, kOutputStart, kOutputStart, count, leader);
    }
    const Location sum = allocate(leads ? count : 0);
    run(Reach::kNode, whole_.operation, kInputStart, sum, count, leader);
    if (leads) run(Reach::kLeaders, whole_.operation, sum, kOutputStart, count, root_node);
  }

  const Composition& whole_;
  const Hierarchy& hierarchy_;
  int rank_;
  CompositionListener& listener_;
  /// From the innermost out, leaving out those whose teams have one rank.
  std::array<Reach, 3> levels_{};
  int last_ = -1;
  std::int64_t scratch_ = 0;
};

std::int64_t blocks_for(std::int64_t values) {
  return ceil_div(values, std::int64_t{kFp8BlockValues});
}

/// Each rank sums a share of the strip. That makes two roundings: of each input, and of the sum.
void all_reduce_strip(Range strip, int rank, int ranks, Fp8Listener& listener) {
  const std::int64_t blocks = ceil_div(blocks_for(strip.count), std::int64_t{ranks});
  const auto share_of = [&](int owner) {
    const std::int64_t start = std::min(owner * blocks * kFp8BlockValues, strip.count);
    return Range{strip.offset + start, std::min(blocks * kFp8BlockValues, strip.count - start)};
  };
  for (int owner = 0; owner < ranks; ++owner) listener.encode(share_of(owner), owner * blocks);
  listener.exchange(Operation::kAllToAll, blocks);
  listener.sum(blocks);
  listener.encode_sums(share_of(rank));
  listener.exchange(Operation::kAllGather, blocks);
  for (int owner = 0; owner < ranks; ++owner) listener.decode(owner * blocks, share_of(owner));
}

/// The strip is a part of each rank's slice.
void sliced_strip(const Fp8Composition& whole, Range strip, Fp8Listener& listener) {
  const std::int64_t blocks = blocks_for(strip.count);
  const auto in_slice = [&](int slice) {
    return Range{slice * whole.count + strip.offset, strip.count};
  };
  const bool gathers = whole.operation == Operation::kAllGather;
  for (int slice = 0; slice < (gathers ? 1 : whole.ranks); ++slice) {
    listener.encode(in_slice(slice), slice * blocks);
  }
  listener.exchange(gathers ? Operation::kAllGather : Operation::kAllToAll, blocks);
  if (whole.operation == Operation::kReduceScatter) {
    listener.sum(blocks);
    return listener.store_sums(strip);
  }
  for (int slice = 0; slice < whole.ranks; ++slice)
    listener.decode(slice * blocks, in_slice(slice));
}

}  // namespace

Subcollective Subcollective::repetition(int index, int ranks) const {
  const bool gathers = operation == Operation::kAllGather;
  Subcollective one = *this;
  one.input.offset += index * count * (gathers ? 1 : ranks);
  one.output.offset += index * count * (gathers ? ranks : 1);
  one.repeats = 1;
  return one;
}

std::string_view obstacle_to_composing(Operation operation, const Hierarchy& hierarchy,
                                       bool averages) {
  if (is_personalized(operation)) return "each slice goes from one rank to one other";
  if (operation == Operation::kAllGather && !hierarchy.is_in_order()) {
    return "an all-gather needs equally many consecutive ranks on each host";
  }
  // A mean of means is the mean only if each is of as many values.
  if (averages && !hierarchy.is_even()) return "an average needs equally many ranks on each host";
  return {};
}

void compose(const Composition& composition, const Hierarchy& hierarchy, int rank,
             CompositionListener& listener) {
  if (composition.pads) return PaddedComposer(composition, hierarchy).compose(rank, listener);
  CHECK(obstacle_to_composing(composition.operation, hierarchy, false).empty() &&
        hierarchy.sites() == hierarchy.layout().sites);
  if (composition.count > 0) HierarchyComposer(composition, hierarchy, rank, listener).compose();
}

void compose(const Fp8Composition& composition, int rank, Fp8Listener& listener) {
  const auto [operation, count, ranks, strip_blocks] = composition;
  CHECK(!has_root(operation));
  const std::int64_t blocks = std::min(strip_blocks, blocks_for(count));
  listener.need_blocks(blocks);
  const bool is_all_reduce = operation == Operation::kAllReduce;
  const std::int64_t length = (is_all_reduce ? ranks : 1) * blocks * kFp8BlockValues;
  for (std::int64_t first = 0; first < count; first += length) {
    const Range strip{first, std::min(length, count - first)};
    is_all_reduce ? all_reduce_strip(strip, rank, ranks, listener)
                  : sliced_strip(composition, strip, listener);
  }
}

}  // namespace sennit::collective
