// A plan seen as long flows.

#include <algorithm>

#include "collective/patterns.h"

namespace sennit::collective {
namespace {

/// Steps repeat a peer only within a few transfers, so a short look back finds every repeat.
constexpr std::ptrdiff_t kLookBack = 6;

void merge_transfer(const Transfer& transfer, std::vector<Transfer>& transfers) {
  const auto same =
      std::find_if(transfers.end() - std::min(std::ssize(transfers), kLookBack), transfers.end(),
                   [&](const Transfer& old) { return old.peer == transfer.peer; });
  if (same == transfers.end()) {
    transfers.push_back(transfer);
  } else {
    same->count += transfer.count;
  }
}

/// Adds a ring's first step as it would be with an element for each rank, which names both
/// neighbours. Returns false if it is no ring, as the checker finds.
bool fill_neighbours(const Pattern& pattern, const Shape& shape, int rank, Step& out) {
  const Shape one_each{shape.ranks, shape.root, 1, Slices(shape.ranks, shape.ranks),
                       shape.parameters};
  pattern.fill(one_each, rank, 0, out);
  return !out.sends.empty() && !out.receives.empty();
}

/// A rank passes on every slice but its successor's own, and takes in every slice but its own.
void fill_ring(const Pattern& pattern, const Shape& shape, int rank, Step& out) {
  if (!fill_neighbours(pattern, shape, rank, out)) return;
  const int next = out.sends[0].peer;
  const int previous = out.receives[0].peer;
  out.sends.clear();
  out.receives.clear();
  add(out.sends, {next, 0, shape.slices.elements() - shape.slices.count(next)});
  add(out.receives, {previous, 0, shape.slices.elements() - shape.slices.count(rank)});
}

Shape unsegmented(Shape shape) {
  shape.segments = 1;
  return shape;
}

/// A comb counts as covering its gaps too.
bool share_elements(const Transfer& one, const Transfer& other) {
  const auto end_of = [](const Transfer& each) {
    return each.offset + each.count * (each.comb == 0 ? 1 : 2);
  };
  return one.space == other.space && one.offset < end_of(other) && other.offset < end_of(one);
}

void add_streams(const Step& step, Stream like, Streams& streams) {
  const int segments = like.segments;
  const auto stream_of = [&](const Transfer& transfer) {
    like.whole = transfer;
    like.segments = static_cast<int>(std::min<std::int64_t>(segments, transfer.count));
    return like;
  };
  for (const Transfer& send : step.sends) {
    Stream& stream = streams.sends.emplace_back(stream_of(send));
    for (int index = 0; index < std::ssize(streams.receives); ++index) {
      if (share_elements(send, streams.receives[index].whole)) stream.inputs.push_back(index);
    }
  }
  for (const Transfer& receive : step.receives) streams.receives.push_back(stream_of(receive));
}

}  // namespace

std::vector<Wave> Plan::waves() const {
  std::vector<Wave> waves;
  for (const NumberedPhase& phase : phases_) {
    if (phase.pattern == nullptr) break;
    const Pace pace = phase.pattern->pace;
    const int first = phase.first_step;
    const int end = first + phase.step_count;
    if (pace == Pace::kApart) {
      for (int step = first; step < end; ++step) waves.push_back({{step, step + 1}});
      continue;
    }
    const int depth = pace == Pace::kAtOnce ? 1 : phase.pattern->step_count(unsegmented(shape_));
    if (pace == Pace::kPipelined && !waves.empty() && waves.back().pace == pace) {
      waves.back().steps.end = end;
      waves.back().depth += depth;
    } else {
      waves.push_back({{first, end}, depth, pace == Pace::kPipelined ? shape_.segments : 0, pace});
    }
  }
  return waves;
}

void Plan::fill_wave(int rank, const Wave& wave, Step& out) const {
  if (wave.steps.end - wave.steps.begin == 1) return fill_step(rank, wave.steps.begin, out);
  const NumberedPhase& phase = phase_at(wave.steps.begin);
  out.sends.clear();
  out.receives.clear();
  if (wave.pace == Pace::kRing) {
    fill_ring(*phase.pattern, shape_, rank, out);
    if (phase.backwards) out.sends.swap(out.receives);
  } else if (wave.pace == Pace::kPipelined) {
    const auto [sends, receives] = streams(rank);
    for (const Stream& send : sends) merge_transfer(send.whole, out.sends);
    for (const Stream& receive : receives) merge_transfer(receive.whole, out.receives);
  } else {
    Step one;
    const auto [begin, end] = steps_in(phase, rank);
    for (int step = begin; step < end; ++step) {
      fill_step(rank, step, one);
      for (const Transfer& send : one.sends) merge_transfer(send, out.sends);
      for (const Transfer& receive : one.receives) merge_transfer(receive, out.receives);
    }
  }
}

std::optional<int> Plan::successor(int rank, const Wave& wave) const {
  const NumberedPhase& phase = phase_at(wave.steps.begin);
  Step step;
  if (!fill_neighbours(*phase.pattern, shape_, rank, step)) return std::nullopt;
  return (phase.backwards ? step.receives : step.sends)[0].peer;
}

StepRange Plan::pipelined_steps() const {
  StepRange steps{step_count_, step_count_};
  for (const NumberedPhase& phase : phases_) {
    if (phase.pattern == nullptr || phase.pattern->pace != Pace::kPipelined) continue;
    steps = {std::min(steps.begin, phase.first_step), phase.first_step + phase.step_count};
  }
  return steps;
}

Streams Plan::streams(int rank) const {
  Spec uncut = spec_;
  uncut.segments = 1;
  const Plan plan(uncut);
  // A rank of a double tree has four of each.
  constexpr std::size_t kUsual = 4;
  Streams streams;
  Step step;
  for (auto* ends : {&streams.sends, &streams.receives}) ends->reserve(kUsual);
  for (auto* ends : {&step.sends, &step.receives}) ends->reserve(kUsual);
  for (int index = 0; index < std::ssize(phases_); ++index) {
    const NumberedPhase& phase = plan.phases_[index];
    if (phase.pattern == nullptr || phase.pattern->pace != Pace::kPipelined) continue;
    const auto [begin, end] = plan.steps_in(phase, rank);
    for (int number = begin; number < end; ++number) {
      plan.fill_step(rank, number, step);
      add_streams(step, {.segments = shape_.segments, .phase = index, .step = number}, streams);
    }
  }
  return streams;
}

bool Plan::is_every_shift(const Wave& wave) const {
  return spec_.operation == Operation::kAllToAll && !relays(spec_.operation, *spec_.algorithm) &&
         wave.steps.end - wave.steps.begin == step_count_;
}

void Plan::fill_shift(int rank, int shift, Step& out) const {
  out.sends.clear();
  out.receives.clear();
  fill_pairwise_all_to_all(shape_, rank, shift, out);
}

}  // namespace sennit::collective
