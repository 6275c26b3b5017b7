#pragma once

#include "sim/flow/rehearsal/queues.h"

namespace sennit::sim::flow {

/// How a scene went on queues, under the transport's own controller.
struct Rehearsal {
  std::vector<double> times;  // As for fair_times().
  std::vector<std::pair<LinkId, DelaySeries>> delays;
  std::int64_t work = 0;  // In hops followed, or the like.
  bool is_complete;       // Or else it ran out of work, and some times are guesses.
  Overflow overflow;
};

/// If the scene needs more than `max_work`, each transfer's time is extrapolated from its progress.
Rehearsal rehearse(const Scene& scene, std::uint64_t seed, std::int64_t max_work);

}  // namespace sennit::sim::flow
