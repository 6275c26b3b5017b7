#pragma once

#include <cstdint>

#include "study/batch.h"
#include "study/ranks.h"
#include "study/sweep.h"
#include "study/sweep_folder.h"

// One process leads a sweep: it hands each point to a free core, its own or another rank's, and
// stores what comes back. So only the leader needs to reach the folder.
namespace sennit::study {

/// Every `count`-th point, from point `index` on.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

/// Runs the shard's points that are missing or failed, and returns how many that was. `ranks` may
/// be null.
std::int64_t lead_sweep(SweepPlan& plan, Sweep& sweep, const SweepFolder& folder, Shard shard,
                        Ranks* ranks, const BatchOptions& options);

/// Runs the points that the leader sends, until there are no more. Every rank but 0 calls it.
void serve_sweep(SweepPlan& plan, Ranks& ranks, int cores);

}  // namespace sennit::study
