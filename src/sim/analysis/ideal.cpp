#include "sim/analysis/ideal.h"

#include <algorithm>
#include <queue>

#include "sim/analysis/unloaded.h"
#include "sim/exec/rank_runner.h"

namespace sennit::sim {
namespace {

using workload::Rank;

class IdealWalk {
 public:
  IdealWalk(const Simulation& simulation, const Job& job)
      : simulation_(simulation), job_(job), ranks_(job.placement.size()) {
    for (Rank rank = 0; rank < job.placement.size(); ++rank) {
      if (auto program = job.workload->program(rank)) {
        ranks_[rank].runner = std::make_unique<RankRunner>(
            rank, std::move(program), RankRunner::Manner{.signal_delay = simulation.trigger_delay});
      }
    }
  }

  Ideal walk(const std::function<void()>& keep_alive) && {
    for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) serve(rank);
    const Duration limit = simulation_.limit().time_since_epoch();
    for (std::uint16_t tick = 1; !events_.empty(); ++tick) {
      if (tick == 0 && keep_alive) keep_alive();
      const Event event = events_.top();
      events_.pop();
      now_ = event.at;
      // A few more messages are worth following, to say how far beyond the limit the job lies.
      if (now_ > limit && (tick == 0 || now_ > kEndOfTime.time_since_epoch())) return ideal_;
      RankRunner& runner = *ranks_[event.rank].runner;
      if (!runner.done()) end_ = now_;
      if (event.from == workload::kAnyRank) {
        runner.finish(Instant(now_), event.ticket);
      } else {
        runner.deliver(Instant(now_), event.from, static_cast<workload::Tag>(event.ticket.id));
      }
      serve(event.rank);
    }
    Duration time = end_;
    for (const RankState& rank : ranks_) {
      if (rank.runner && !rank.runner->done()) return ideal_;
      time = std::max({time, rank.sending.finish(), rank.receiving.finish()});
    }
    ideal_.time = time;
    return ideal_;
  }

 private:
  /// A request that finishes, or else a message from `from`, whose tag is the ticket's id.
  struct Event {
    Duration at;
    Rank rank;
    Rank from;
    RankRunner::Ticket ticket;
    bool operator>(const Event& other) const { return at > other.at; }
  };

  struct RankState {
    std::unique_ptr<RankRunner> runner;
    NicDrain sending;
    NicDrain receiving;
  };

  void serve(Rank rank) {
    if (!ranks_[rank].runner) return;
    RankRunner& runner = *ranks_[rank].runner;
    while (const std::optional<RankRunner::Request> request = runner.poll(Instant(now_))) {
      if (const auto* send = std::get_if<workload::Send>(&request->action)) {
        start(rank, *send, request->ticket);
      } else if (const auto* signal = std::get_if<workload::Signal>(&request->action)) {
        deliver(now_ + simulation_.trigger_delay, rank, signal->to, signal->tag);
      } else if (const auto* compute = std::get_if<workload::Compute>(&request->action)) {
        finish(now_ + compute->duration, rank, request->ticket);
      } else {
        finish(std::max(now_, std::get<workload::Timer>(request->action).after_start), rank,
               request->ticket);
      }
    }
  }

  void start(Rank rank, const workload::Send& send, RankRunner::Ticket ticket) {
    ++ideal_.flows;
    const fabric::NodeId from = job_.placement.gpu_of(rank);
    const fabric::NodeId to = job_.placement.gpu_of(send.to);
    const Unloaded cost = unloaded(simulation_, from, to, send.size);
    if (!simulation_.scale_up.joins(from, to)) {
      const Duration tail = simulation_.topology->route(from, to).delay + cost.acknowledgement;
      ranks_[rank].sending.add(now_, cost.sending, tail);
      ranks_[send.to].receiving.add(now_, cost.receiving, tail);
      ideal_.fabric_bytes += static_cast<double>(send.size);
    }
    if (send.tag != workload::kNoTag) deliver(now_ + cost.delivery(), rank, send.to, send.tag);
    finish(now_ + cost.delivery() + cost.acknowledgement, rank, ticket);
  }

  void finish(Duration at, Rank rank, RankRunner::Ticket ticket) {
    events_.push({at, rank, workload::kAnyRank, ticket});
  }

  void deliver(Duration at, Rank from, Rank to, workload::Tag tag) {
    if (ranks_[to].runner) events_.push({at, to, from, {tag}});
  }

  const Simulation& simulation_;
  const Job& job_;
  std::vector<RankState> ranks_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  Duration now_{};
  Duration end_{};
  Ideal ideal_;
};

}  // namespace

Ideal ideal_of(const Simulation& simulation, const Job& job,
               const std::function<void()>& keep_alive) {
  return IdealWalk(simulation, job).walk(keep_alive);
}

}  // namespace sennit::sim
