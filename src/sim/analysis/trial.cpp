#include "sim/analysis/trial.h"

#include "sim/flow/engine.h"

namespace sennit::sim {

Simulation trial_of(Simulation simulation, Job job) {
  simulation.engine = Engine::kFlow;
  simulation.jobs.clear();
  simulation.jobs.push_back(std::move(job));
  simulation.faults.clear();
  simulation.time_limit.reset();
  return simulation;
}

Duration time_of_trial(const Simulation& trial) {
  // A choice takes several trials, and needs less precision than an answer.
  constexpr double kEffort = 1.0 / 3;
  CollectiveFlowCache flow_cache(trial);
  const auto time_with = [&](double effort) {
    const Result result =
        flow::run(
            trial, {}, flow_cache, [](Instant /*now*/, double /*fabric_bytes*/) {}, effort)
            .result;
    return result.status == Status::kComplete ? result.time : Duration::max();
  };
  // Queues only add to the max-min time, which is far quicker to find.
  if (trial.time_limit && time_with(0) == Duration::max()) return Duration::max();
  return time_with(kEffort);
}

}  // namespace sennit::sim
