#pragma once

#include <unordered_map>

#include "core/pool.h"
#include "sim/exec/rank_runner.h"
#include "sim/exec/stall_cause.h"
#include "sim/flow/collective_flow_cache.h"
#include "sim/flow/event_queue.h"
#include "sim/run.h"

namespace sennit::sim::flow {

/// Runs jobs' ranks over a carrier. A collective starts when its last member comes, passes through
/// the carrier wave by wave, and ends for all its members at once.
class Driver {
 public:
  /// All four outlive the driver.
  Driver(const Simulation& simulation, CollectiveFlowCache& flow_cache, NetworkModel& carrier,
         RunStats& stats)
      : simulation_(simulation), flow_cache_(flow_cache), carrier_(carrier), stats_(stats) {}

  /// Returns how many of its ranks have anything to do. Without options it keeps no trail.
  int add_job(int job, const RunOptions* options);

  /// `tell` is called now and then, with the time reached and the payload bytes delivered.
  Status run(Instant limit, const std::function<void(Instant, double)>& tell);

  [[nodiscard]] double delivered_bytes() const { return delivered_bytes_; }

  /// For a run that ends early: records the open flows, and says what the ranks wait for.
  void report_unfinished(const std::function<void(StallCause)>& report);

 private:
  using RankId = std::uint32_t;  // Over all jobs.

  struct RankState {
    std::optional<RankRunner> runner;
    int job = 0;
    NodeId gpu = 0;
    bool is_done = false;
  };

  struct Event {
    enum class Kind : std::uint8_t { kStart, kFinish, kDeliver, kAcknowledge, kGoOn };

    Kind kind;
    std::uint32_t subject;  // A rank; or a passage that is acknowledged, or a meeting that goes on.
    std::uint32_t detail = 0;  // A ticket's id, or a tag.
    workload::Rank from = 0;
    CriticalPath critical_path;
  };

  struct Member {
    RankId rank;
    std::uint32_t ticket;
  };

  struct Invitation {
    int job;
    workload::Tag tag;
    workload::Group group;
    bool operator==(const Invitation&) const = default;
    /// It is its own hash function.
    std::size_t operator()(const Invitation& of) const {
      return hash_of(of.job, of.tag, of.group.first, of.group.stride);
    }
  };

  struct Meeting {
    std::vector<Member> members;
    std::optional<collective::Spec> spec;  // Absent for a Meet.
    std::span<const PlacedWave> waves;     // Those still to go.
    CriticalPath critical_path;            // Of the last to come.
  };

  /// A message, or a meeting's wave, from its start until it is acknowledged.
  struct Passage {
    int job = -1;  // -1 in a free slot.
    Instant start;
    Flow flow{};
    const PlacedWave* wave = nullptr;
    std::uint32_t meeting = 0;
    Member sender{};
    workload::Send send;
    CriticalPath critical_path;
  };

  void fetch_ahead(std::span<const Event> coming) const;
  /// Calls `visit` with the ranks that an event will wake, if they are few.
  template <class Visit>
  void visit_ranks(const Event& event, Visit visit) const;
  void handle(Event& event);
  void serve(RankId id);
  void send(RankId id, const workload::Send& send, RankRunner::Request& request);
  /// Nothing until the last member has come.
  std::optional<std::uint32_t> join(RankId id, const Invitation& invitation,
                                    RankRunner::Request& request);
  void go_on(std::uint32_t meeting);
  void land(const Drained& drained);
  void acknowledge(LoadId id);
  void count(const Volume& volume);
  void deliver(Instant at, const RankState& sender, workload::Rank to, workload::Tag tag,
               CriticalPath critical_path);

  const Simulation& simulation_;
  CollectiveFlowCache& flow_cache_;
  NetworkModel& carrier_;
  RunStats& stats_;
  Instant now_{};
  std::vector<RankState> ranks_;
  std::vector<RankId> first_ranks_;  // By job.
  std::int64_t busy_ranks_ = 0;
  double delivered_bytes_ = 0;
  EventQueue<Event> events_;
  std::unordered_map<Invitation, std::uint32_t, Invitation> gatherings_;
  Pool<Meeting> meetings_;
  Pool<Passage> passages_;
};

}  // namespace sennit::sim::flow
