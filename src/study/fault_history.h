#pragma once

#include <map>
#include <span>
#include <vector>

#include "study/long_run.h"

namespace sennit::study {

/// When a job ran, and how fast, over several periods of random faults. The checkpoint interval
/// does not change this, so one history serves every interval.
struct FaultHistory {
  std::vector<std::vector<Stretch>> periods;
  /// By hazard, summed over the periods. Rollbacks are not yet counted, and slowdowns cover all
  /// running time, including work that is later lost.
  std::vector<HazardCost> costs;
  std::map<double, double> steps_by_slowdown;
};

FaultHistory sample_history(std::span<const Hazard> hazards, const LongRunTerms& terms,
                            int periods);

}  // namespace sennit::study
