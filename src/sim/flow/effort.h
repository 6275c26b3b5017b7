#pragma once

namespace sennit::sim::flow {

/// How much work a run's rehearsals may take.
struct Effort {
  double scale = 1;  // With none, every load has its max-min rate.
  /// The share of the run for which the NICs would be busy at their full rate. The less it is, the
  /// less a stretch can change the answer.
  double stake = 1;
};

}  // namespace sennit::sim::flow
