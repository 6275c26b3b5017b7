#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "study/hazard.h"

// A Monte Carlo model of a job that runs for weeks under random faults. Times are in seconds, since
// a Duration cannot hold a year.
namespace sennit::study {

struct LongRunTerms {
  double period_s = 0;
  double step_s = 0;
  double checkpoint_s = 0;
  std::optional<double> interval_s;  // Between checkpoints. If absent, the best is used.
  double restart_s = 0;
  std::int64_t spare_gpus = 0;
  std::uint64_t seed = 0;
};

/// What one hazard costs in the mean period.
struct HazardCost {
  double faults = 0;
  double crashes = 0;
  double slowdown_s = 0;
  double rollback_s = 0;
  double restart_s = 0;
  double waiting_s = 0;  // For a repair, with no spare left.

  [[nodiscard]] double lost_s() const { return slowdown_s + rollback_s + restart_s + waiting_s; }
};

/// From a start or restart to the next crash, or to the period's end.
struct Stretch {
  double start_s = 0;
  double length_s = 0;
  double speed = 1;   // Its mean, against the healthy job's.
  int ended_by = -1;  // A hazard, unless the period ran out.
};

struct LongRun {
  struct CurvePoint {
    double interval_s = 0;
    double goodput = 0;
  };

  int periods = 0;        // That were sampled.
  double goodput = 0;     // The mean progress kept, as a share of a fault-free period's.
  double p5_goodput = 0;  // The 5th percentile over the periods.
  double interval_s = 0;  // That the figures are for.
  double best_interval_s = 0;
  std::optional<double> young_daly_interval_s;  // Absent if nothing crashes.
  double checkpoints_s = 0;
  std::vector<HazardCost> costs;  // By hazard. With the checkpoints, they add up to all lost time.
  double median_slowdown = 0;     // Over the steps.
  double p99_slowdown = 0;
  std::vector<CurvePoint> curve;
  std::vector<Stretch> first_period;
};

/// Throws an InputError if the faults are too many to sample.
LongRun sample_long_run(std::span<const Hazard> hazards, const LongRunTerms& terms);

}  // namespace sennit::study
