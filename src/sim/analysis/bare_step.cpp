#include "sim/analysis/bare_step.h"

#include "core/check.h"
#include "sim/exec/serial_network.h"
#include "sim/exec/unloaded.h"
#include "workload/lowered_collective.h"

namespace sennit::sim {
namespace {

/// A Network on which messages and library calls take no time, unless they stay in a node. It runs
/// only the busiest rank of each pipeline stage, since the others could only wait for that one.
class FreeNetwork : public SerialNetwork<FreeNetwork> {
 public:
  static constexpr Expands kExpands = Expands::kNothing;

  FreeNetwork(const Simulation& simulation, int job, const training::TrainingJob& training,
              RunStats& stats)
      : SerialNetwork(simulation, stats), grid_(training.setup().grid) {
    const workload::Rank place = training.busiest().rank % grid_.stage_size();
    for (int stage = 0; stage < grid_.pp; ++stage) {
      add_rank(job, stage * grid_.stage_size() + place, {.keeps_critical_path = true});
    }
  }

  void run() {
    while (next_event() != kNever) handle_events(next_event());
    CHECK(stats().ranks_done == grid_.pp);
  }

  void send(Instant now, RankId id, const workload::Send& send, Request& request) {
    const fabric::NodeId from = executor()[id].gpu;
    const fabric::NodeId to = simulation().jobs[executor()[id].job].placement.gpu_of(send.to);
    Instant end = now;
    if (simulation().scale_up.joins(from, to))
      end += unloaded(simulation(), from, to, send.size).delivery();
    deliver_at(end, id, send.to, send.tag, std::move(request.critical_path));
    finish_at(end, id, request.ticket);
  }

  void join(Instant now, RankId id, Request& request) {
    if (const auto* local = std::get_if<workload::LocalCollective>(&request.action)) {
      return finish_at(now + local->duration, id, request.ticket);
    }
    const auto& call = std::get<workload::Call>(request.action);
    const Instant end = call.lowered->plans.empty() ? now + call.lowered->estimate : now;
    if (call.group.size < grid_.ranks()) return finish_at(end, id, request.ticket);
    // A call over all ranks, as for the gradients' norm, is still a barrier between the stages.
    at_barrier_.emplace_back(id, request.ticket);
    if (std::ssize(at_barrier_) < grid_.pp) return;
    for (const auto& [rank, ticket] : at_barrier_) {
      finish_at(end, rank, ticket, request.critical_path);
    }
    at_barrier_.clear();
  }

 private:
  friend SerialNetwork;

  [[nodiscard]] RankId peer_of(RankId /*id*/, workload::Rank peer) const {
    return grid_.stage_of(peer);
  }

  const training::ParallelGrid& grid_;
  std::vector<std::pair<RankId, Ticket>> at_barrier_;
};

}  // namespace

std::vector<Span> bare_critical_path(const Simulation& simulation, int job,
                                     const training::TrainingJob& training) {
  RunStats stats(simulation, false);
  FreeNetwork(simulation, job, training, stats).run();
  return spans_of(stats.jobs[job].critical_path, stats.jobs[job].last_rank_done.time_since_epoch());
}

}  // namespace sennit::sim
