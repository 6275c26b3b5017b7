#pragma once

#include "sim/exec/outcome.h"
#include "sim/packet/regions.h"
#include "sim/run_options.h"

namespace sennit::sim::packet {

/// Decides in what order the regions run. Every order that respects time gives the same
/// outcome. A scheduler first runs each block of hosts at time zero.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  /// No later than the next event, or kNever if there is none.
  [[nodiscard]] virtual Instant next_event() const = 0;

  /// Runs everything before `end`, which is in the same window as next_event(). Windows are as long
  /// as the lookahead, and the first starts at zero.
  virtual void run_until(Instant end) = 0;
};

/// Runs until the jobs are done, cannot go on, or are out of time.
Outcome run(const Simulation& simulation, const RunOptions& options, const ProgressSink& progress);

/// The same, under any scheduler.
Outcome run(Regions& regions, Scheduler& scheduler, const RunOptions& options,
            const ProgressSink& progress);

}  // namespace sennit::sim::packet
