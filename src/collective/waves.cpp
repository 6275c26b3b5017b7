// A plan seen as long flows.

#include <algorithm>

#include "collective/patterns.h"

namespace sennit::collective {
namespace {

/// Steps repeat a peer only within a few transfers, so a short look back finds every repeat.
constexpr std::ptrdiff_t kLookBack = 6;

void merge_transfers(const std::vector<Transfer>& more, std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : more) {
    const auto same =
        std::find_if(transfers.end() - std::min(std::ssize(transfers), kLookBack), transfers.end(),
                     [&](const Transfer& old) { return old.peer == transfer.peer; });
    if (same == transfers.end()) {
      transfers.push_back(transfer);
    } else {
      same->count += transfer.count;
    }
  }
}

/// A rank passes on every slice but its successor's own, and takes in every slice but its own.
void fill_ring(const Pattern& pattern, const Shape& shape, int rank, Step& out) {
  const Shape one_each{shape.ranks, shape.root, 1, Slices(shape.ranks, shape.ranks),
                       shape.parameters};
  pattern.fill(one_each, rank, 0, out);
  if (out.sends.empty() || out.receives.empty()) return;  // It is no ring, as the checker finds.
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

}  // namespace

std::vector<Wave> Plan::waves() const {
  std::vector<Wave> waves;
  for (const NumberedPhase& phase : phases_) {
    const Pattern* pattern = phase.pattern;
    if (pattern == nullptr) break;
    const int first = phase.first_step;
    const int count = phase.step_count;
    if (pattern->pace == Pace::kApart) {
      for (int step = first; step < first + count; ++step) waves.push_back({{step, step + 1}});
      continue;
    }
    waves.push_back({{first, first + count},
                     pattern->pace == Pace::kAtOnce ? 1 : pattern->step_count(unsegmented(shape_)),
                     pattern->pace == Pace::kPipelined ? shape_.segments : 0});
  }
  return waves;
}

void Plan::fill_wave(int rank, const Wave& wave, Step& out) const {
  const NumberedPhase& phase = phases_[wave.steps.begin < phases_[0].step_count ? 0 : 1];
  const Pattern& pattern = *phase.pattern;
  if (wave.steps.end - wave.steps.begin == 1) return fill_step(rank, wave.steps.begin, out);

  out.sends.clear();
  out.receives.clear();
  if (pattern.pace == Pace::kRing) {
    fill_ring(pattern, shape_, rank, out);
  } else {
    const Shape shape = unsegmented(shape_);
    const StepRange own = pattern.steps == nullptr ? StepRange{0, pattern.step_count(shape)}
                                                   : pattern.steps(shape, rank);
    Step one;
    for (int step = own.begin; step < own.end; ++step) {
      one.sends.clear();
      one.receives.clear();
      pattern.fill(shape, rank, step, one);
      merge_transfers(one.sends, out.sends);
      merge_transfers(one.receives, out.receives);
    }
  }
  if (phase.backwards) out.sends.swap(out.receives);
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
