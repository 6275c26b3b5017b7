#include "sim/exec/executor.h"

namespace sennit::sim {

RankRunner::Options runner_options(const Simulation& simulation, const RunOptions& options, int job,
                                   workload::Rank rank) {
  return {
      .signal_delay = simulation.trigger_delay,
      .keeps_critical_path = options.watch || simulation.jobs[job].workload->needs_critical_path(),
      .keeps_spans = options.watch && options.watch(job, rank)};
}

RankId Executor::add(const Simulation& simulation, int job, RankRunner runner) {
  const fabric::NodeId gpu = simulation.jobs[job].placement.gpu_of(runner.rank());
  const bool is_idle = runner.is_idle();
  ranks_.push_back({std::move(runner), job, gpu, is_idle});
  return static_cast<RankId>(ranks_.size() - 1);
}

void Executor::report_unfinished(const Simulation& simulation, RunStats& stats,
                                 StallCauses& causes) const {
  for (const auto& [runner, job, gpu, is_done] : ranks_) {
    if (runner.done()) continue;
    stats.record_spans(job, runner);
    causes.add({StallCause::Kind::kBusy, job, gpu});
    for (auto& [from, reason] : runner.waits()) {
      StallCause cause{
          .kind = StallCause::Kind::kReceive, .job = job, .gpu = gpu, .reason = std::move(reason)};
      if (from != workload::kAnyRank) cause.peer = simulation.jobs[job].placement.gpu_of(from);
      causes.add(std::move(cause));
    }
  }
}

}  // namespace sennit::sim
