#include "study/long_run.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/error.h"
#include "study/fault_history.h"

namespace sennit::study {
namespace {

// Periods are sampled until they hold kCrashesWanted crashes or kFaultsAllowed faults.
constexpr double kCrashesWanted = 50'000;
constexpr double kFaultsAllowed = 5e6;
constexpr double kMinPeriods = 20;
constexpr double kMaxPeriods = 10'000;

constexpr double kIntervalRatio = 1.05;  // Between the intervals that are tried.

/// How a stretch's time divides under one interval.
struct Division {
  double kept_s = 0;
  double checkpoints_s = 0;
  double rollback_s = 0;
};

/// A crash loses the checkpoint that it interrupts. Work that is unsaved at the end of the period
/// still counts as progress.
Division divide(const Stretch& stretch, double interval_s, double checkpoint_s) {
  const double cycles = std::floor(stretch.length_s / (interval_s + checkpoint_s));
  const double rest = stretch.length_s - cycles * (interval_s + checkpoint_s);
  const double unsaved = std::min(rest, interval_s);
  const bool is_lost = stretch.ended_by >= 0;
  return {.kept_s = cycles * interval_s + (is_lost ? 0 : unsaved),
          .checkpoints_s = cycles * checkpoint_s + rest - unsaved,
          .rollback_s = is_lost ? unsaved : 0};
}

double goodput_of(std::span<const Stretch> period, double interval_s, const LongRunTerms& terms) {
  double progress = 0;
  for (const Stretch& stretch : period) {
    progress += divide(stretch, interval_s, terms.checkpoint_s).kept_s * stretch.speed;
  }
  return progress / terms.period_s;
}

/// Rounds an interval to whole steps, since a checkpoint is taken between two steps.
double in_whole_steps(double interval_s, const LongRunTerms& terms) {
  return std::max(1.0, std::round(interval_s / terms.step_s)) * terms.step_s;
}

std::vector<LongRun::CurvePoint> goodput_curve(const FaultHistory& history,
                                               const LongRunTerms& terms) {
  std::vector<LongRun::CurvePoint> curve;
  const double shortest = std::min(terms.checkpoint_s / 8, terms.period_s);
  for (int index = 0; curve.empty() || curve.back().interval_s < terms.period_s; ++index) {
    const double interval = in_whole_steps(shortest * std::pow(kIntervalRatio, index), terms);
    if (!curve.empty() && interval == curve.back().interval_s) continue;
    double total = 0;
    for (const auto& period : history.periods) total += goodput_of(period, interval, terms);
    curve.push_back({interval, total / static_cast<double>(history.periods.size())});
  }
  return curve;
}

/// The curve's peak is so flat that sampling noise would decide its highest point. The loss is the
/// same at twice and at half the best interval, so this takes the geometric mean of the first and
/// last intervals that are near the best.
double best_interval(std::span<const LongRun::CurvePoint> curve, const LongRunTerms& terms) {
  const auto top = std::ranges::max_element(curve, {}, &LongRun::CurvePoint::goodput);
  const double margin =
      0.1 * top->goodput * terms.checkpoint_s / (top->interval_s + 10 * terms.checkpoint_s);
  const auto is_near_best = [&](const LongRun::CurvePoint& point) {
    return point.goodput >= top->goodput - margin;
  };
  if (is_near_best(curve.back())) return top->interval_s;
  const auto first = std::ranges::find_if(curve, is_near_best);
  const auto last = std::find_if(curve.rbegin(), curve.rend(), is_near_best);
  return in_whole_steps(std::sqrt(first->interval_s * last->interval_s), terms);
}

double slowdown_at(double share, const std::map<double, double>& steps_by_slowdown) {
  double left = 0;
  for (const auto& [slowdown, steps] : steps_by_slowdown) left += steps * share;
  for (const auto& [slowdown, steps] : steps_by_slowdown) {
    left -= steps;
    if (left <= 0) return slowdown;
  }
  return 0;
}

/// Fills in the means for `run.interval_s`.
void account(const FaultHistory& history, const LongRunTerms& terms, LongRun& run) {
  run.costs = history.costs;
  double slowed_running = 0;
  double slowed_kept = 0;
  std::vector<double> goodputs;
  for (const std::vector<Stretch>& period : history.periods) {
    run.goodput += goodputs.emplace_back(goodput_of(period, run.interval_s, terms)) / run.periods;
    for (const Stretch& stretch : period) {
      const Division division = divide(stretch, run.interval_s, terms.checkpoint_s);
      run.checkpoints_s += division.checkpoints_s / run.periods;
      if (stretch.ended_by >= 0) run.costs[stretch.ended_by].rollback_s += division.rollback_s;
      slowed_running += stretch.length_s * (1 - stretch.speed);
      slowed_kept += division.kept_s * (1 - stretch.speed);
    }
  }
  for (HazardCost& cost : run.costs) {
    // Time lost to a checkpoint or a rollback must not be counted again as slowdown.
    cost.slowdown_s *= slowed_running > 0 ? slowed_kept / slowed_running : 0;
    for (double* sum : {&cost.faults, &cost.crashes, &cost.slowdown_s, &cost.rollback_s,
                        &cost.restart_s, &cost.waiting_s}) {
      *sum /= run.periods;
    }
  }
  std::ranges::sort(goodputs);
  run.p5_goodput = goodputs[goodputs.size() / 20];
}

}  // namespace

LongRun sample_long_run(std::span<const Hazard> hazards, const LongRunTerms& terms) {
  double faults = 0;
  double crashes = 0;
  for (const Hazard& hazard : hazards) {
    const double expected = hazard.per_second * terms.period_s;
    faults += expected;
    crashes += expected *
               static_cast<double>(std::ranges::count(hazard.effects, true, &Effect::crashes)) /
               static_cast<double>(hazard.effects.size());
  }
  if (faults > kFaultsAllowed) {
    throw InputError(
        fmt::format("[failures] gives {:.3g} faults, too many to sample; lower a "
                    "per_year, which is for one part, or failures.days",
                    faults));
  }
  const double wanted =
      std::clamp(kCrashesWanted / std::max(crashes, 1.0), kMinPeriods, kMaxPeriods);
  LongRun run{.periods =
                  static_cast<int>(std::min(wanted, kFaultsAllowed / std::max(faults, 1.0)))};
  const FaultHistory history = sample_history(hazards, terms, run.periods);

  run.curve = goodput_curve(history, terms);
  run.best_interval_s = best_interval(run.curve, terms);
  run.interval_s =
      terms.interval_s ? in_whole_steps(*terms.interval_s, terms) : run.best_interval_s;
  if (crashes > 0) {
    run.young_daly_interval_s = std::sqrt(2 * terms.checkpoint_s * terms.period_s / crashes);
  }
  account(history, terms, run);
  run.median_slowdown = slowdown_at(0.5, history.steps_by_slowdown);
  run.p99_slowdown = slowdown_at(0.99, history.steps_by_slowdown);
  run.first_period = history.periods.front();
  return run;
}

}  // namespace sennit::study
