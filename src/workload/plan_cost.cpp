#include "workload/plan_cost.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sennit::workload {
namespace {

constexpr int kMaxSegments = 4096;

/// The root and the ranks just after it play every part that a plan has.
constexpr int kRanksLookedAt = 5;

double sum_of(const std::vector<collective::Transfer>& transfers) {
  double sum = 0;
  for (const collective::Transfer& transfer : transfers) sum += static_cast<double>(transfer.count);
  return sum;
}

}  // namespace

PlanCost cost_of(const collective::Spec& spec) {
  const collective::Plan plan(spec);
  PlanCost cost;
  collective::Step step;
  for (const collective::Wave& wave : plan.waves()) {
    double busiest = 0;
    for (int place = 0; place < std::min(spec.ranks, kRanksLookedAt); ++place) {
      plan.fill_wave((spec.root + place) % spec.ranks, wave, step);
      busiest = std::max({busiest, sum_of(step.sends), sum_of(step.receives)});
    }
    cost.steps += wave.depth;
    cost.bytes += busiest + (wave.segments > 0 ? busiest * (wave.depth - 1) / wave.segments : 0);
  }
  return cost;
}

int choose_segments(const collective::Spec& spec, const MessageCost& cost) {
  // (depth + G) x (latency + size / G / rate) is least at this G.
  const int depth = spec.algorithm->graph == collective::Graph::kRing
                        ? spec.ranks
                        : static_cast<int>(std::bit_width(static_cast<unsigned>(spec.ranks)));
  const double latencies =
      to_seconds(serialization_time(spec.elements, cost.rate)) / to_seconds(cost.latency);
  return static_cast<int>(std::clamp<double>(std::sqrt(depth * latencies), 1, kMaxSegments));
}

}  // namespace sennit::workload
