#include "sim/exec/repeat.h"

#include <algorithm>

namespace sennit::sim {
namespace {

void move_later(Span& span, const Repeat& repeat, int steps) {
  span.start += repeat.period * steps;
  if (span.label != nullptr && span.label->ends_step) span.number += steps;
}

void fill_pause(const Repeat& repeat, std::vector<Span>& spans) {
  const Duration at = repeat.at.time_since_epoch();
  std::vector<Span> step;
  for (Span& span : spans) {
    if (span.start >= at - repeat.period && span.start < at) step.push_back(span);
    if (span.start < at || span.start >= at + repeat.pause()) continue;
    move_later(span, repeat, repeat.count);
    if (span.end < span.start) span.end += repeat.pause();
  }
  for (int copy = 1; copy <= repeat.count; ++copy) {
    for (const Span& span : step) {
      move_later(spans.emplace_back(span), repeat, copy);
      spans.back().end += repeat.period * copy;
    }
  }
}

}  // namespace

void fill_pauses(std::span<const Repeat> repeats, std::vector<Span>& spans) {
  if (repeats.empty()) return;
  for (const Repeat& repeat : repeats) fill_pause(repeat, spans);
  std::ranges::stable_sort(spans, {}, &Span::start);
}

void fill_pauses_on_path(std::span<const Repeat> repeats, std::vector<Span>& path) {
  if (repeats.empty()) return;
  fill_pauses(repeats, path);
  for (std::size_t next = 1; next < path.size(); ++next) path[next - 1].end = path[next].start;
}

}  // namespace sennit::sim
