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
  CollectiveFlowCache flow_cache(trial);
  const Outcome outcome =
      flow::run(trial, {}, flow_cache, [](Instant /*now*/, double /*fabric_bytes*/) {});
  return outcome.result.status == Status::kComplete ? outcome.result.time : Duration::max();
}

}  // namespace sennit::sim
