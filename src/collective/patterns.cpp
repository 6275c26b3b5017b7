#include "collective/patterns.h"

namespace sennit::collective {
namespace {

StepRange binomial_scatter_steps(const Shape& shape, int rank) {
  const int place = place_of(shape, rank);
  const int begin = place == 0 ? 0 : arrival_step(shape, place);
  return {begin, place == shape.ranks - 1 ? begin + 1 : step_for_each_bit(shape)};
}

/// Each holder hands the far half of its slices to the rank at the start of that half.
void fill_binomial_scatter(const Shape& shape, int rank, int step, Step& out) {
  const int place = place_of(shape, rank);
  const int half = 1 << (step_for_each_bit(shape) - 1 - step);
  const int within = place % (2 * half);
  if (within == 0 && place + half < shape.ranks) {
    const int target = shape.ahead(rank, half);
    add_slices(out.sends, shape, target, target, std::min(half, shape.ranks - place - half));
  } else if (within == half) {
    add_slices(out.receives, shape, shape.ahead(rank, -half), rank,
               std::min(half, shape.ranks - place));
  }
}

}  // namespace

void add_slices(std::vector<Transfer>& transfers, const Shape& shape, int peer, int first,
                int count) {
  const int wrapped = std::max(first + count - shape.ranks, 0);
  const std::int64_t offset = shape.slices.offset(first);
  add(transfers, {peer, offset, shape.slices.offset(first + count - wrapped) - offset});
  add(transfers, {peer, 0, shape.slices.offset(wrapped)});
}

void add_segment(std::vector<Transfer>& transfers, const Shape& shape, int peer,
                 std::int64_t offset, std::int64_t count, int segment) {
  if (segment < 0 || segment >= shape.segments) return;
  const Slices segments(count, shape.segments);
  add(transfers, {peer, offset + segments.offset(segment), segments.count(segment)});
}

void add_relay(const Shape& shape, int rank, int distance, Transfer blocks, Step& out) {
  blocks.space = Space::kRelay;
  blocks.peer = shape.ahead(rank, distance);
  add(out.sends, blocks);
  blocks.peer = shape.ahead(rank, -distance);
  add(out.receives, blocks);
}

void fill_pairwise_all_gather(const Shape& shape, int rank, int step, Step& out) {
  const int source = shape.ahead(rank, -step - 1);
  add_slice(out.sends, shape, shape.ahead(rank, step + 1), rank);
  add_slice(out.receives, shape, source, source);
}

void fill_pairwise_all_to_all(const Shape& shape, int rank, int step, Step& out) {
  const int target = shape.ahead(rank, step + 1);
  const int source = shape.ahead(rank, -step - 1);
  const std::int64_t count = shape.slices.count(rank);
  add_slice(out.sends, shape, target, target);
  add(out.receives, {source, source * count, count, Action::kCopy, Space::kResult});
}

void fill_pairwise_broadcast(const Shape& shape, int rank, int step, Step& out) {
  const int target = rank_at(shape, step + 1);
  if (rank == shape.root) add(out.sends, {target, 0, shape.slices.elements()});
  if (rank == target) add(out.receives, {shape.root, 0, shape.slices.elements()});
}

void fill_pairwise_scatter(const Shape& shape, int rank, int step, Step& out) {
  const int target = rank_at(shape, step + 1);
  if (rank == shape.root) add_slice(out.sends, shape, target, target);
  if (rank == target) add_slice(out.receives, shape, shape.root, target);
}

StepRange served_in_turn_steps(const Shape& shape, int rank) {
  const int place = place_of(shape, rank);
  return place == 0 ? StepRange{0, shape.ranks - 1} : StepRange{place - 1, place};
}

const Pattern kDirectAllGather{.step_count = one_step,
                               .fill = fill_all_at_once<fill_pairwise_all_gather>,
                               .pace = Pace::kAtOnce,
                               .keeps_chunks = true};

const Pattern kBinomialScatter{.step_count = step_for_each_bit,
                               .fill = fill_binomial_scatter,
                               .steps = binomial_scatter_steps,
                               .action_backwards = Action::kCopy};

}  // namespace sennit::collective
