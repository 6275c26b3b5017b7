#include "sim/run.h"

#include <algorithm>

#include "core/thread_team.h"
#include "sim/flow/engine.h"
#include "sim/packet/engine.h"
#include "sim/packet/window_scheduler.h"

namespace sennit::sim {
namespace {

Result run_packets(const Simulation& simulation, const RunOptions& options) {
  packet::Regions regions(simulation, options);
  packet::WindowScheduler scheduler(regions, options.threads);
  return packet::run_to_end(regions, scheduler, options);
}

}  // namespace

int usual_threads() { return std::min(usable_cores(), kMaxThreadsUnasked); }

RankRunner::Manner manner_for(const Simulation& simulation, const RunOptions& options, int job,
                              workload::Rank rank) {
  return {
      .signal_delay = simulation.trigger_delay,
      .keeps_critical_path = options.watch || simulation.jobs[job].workload->needs_critical_path(),
      .keeps_spans = options.watch && options.watch(job, rank)};
}

Result run(const Simulation& simulation, const RunOptions& options) {
  Result result = simulation.engine == Engine::kFlow ? flow::run(simulation, options)
                                                     : run_packets(simulation, options);
  result.engine_reason = simulation.engine_reason;
  return result;
}

}  // namespace sennit::sim
