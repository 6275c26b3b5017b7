#pragma once

#include <map>

#include "sim/exec/run_stats.h"
#include "sim/flow/rehearsal/queues.h"

namespace sennit::sim::flow {

/// Whether a scene of so many bytes only just fits its queues, or only just overflows them. Single
/// packets then decide whether any is resent, and a rehearsal cannot tell.
bool is_close_call(const Overflow& overflow, double bytes);

/// The jobs whose bursts between sites have been such close calls.
class CloseCalls {
 public:
  void note(int job, Duration round_trip);

  /// Throws NeedsPackets if one of them is so short that a round of resends would change its time.
  void refuse_if_decisive(const Simulation& simulation, const RunStats& stats) const;

 private:
  std::map<int, Duration> longest_round_trips_;  // By job.
};

}  // namespace sennit::sim::flow
