#pragma once

#include "sim/flow/lost_tails.h"
#include "sim/flow/recovery.h"
#include "sim/flow/rehearsal/contention.h"
#include "sim/sampling/throughput.h"

namespace sennit::sim::flow {

/// A packet fabric in which each load is a flow at its max-min fair rate, and then lags by what
/// queues and congestion control cost it.
class MaxMinModel final : public NetworkModel {
 public:
  /// `throughput` may be null.
  MaxMinModel(const Simulation& simulation, CollectiveFlowCache& flow_cache, const Fold& fold,
              Throughput* throughput, Effort effort);

  void start(Instant now, LoadId id, const Load& load) override;
  Instant next_event(Instant now) override;
  void advance(Instant now, std::vector<Drained>& drained) override;
  [[nodiscard]] bool is_moving() const override { return flowing_ > 0; }
  [[nodiscard]] bool has_failed(LoadId id) const override {
    return loads_[id].state == State::kFailed;
  }
  std::optional<Flow> stuck_flow(LoadId id) override;
  [[nodiscard]] Instant steady_until(Instant now) const override;
  void begin_step(Instant now) override;
  void repeat_step(const Repeat& repeat) override;
  void report(RunStats& stats, Result& result) override;
  [[nodiscard]] double sent_by(fabric::PortId port) const override { return links_.sent_by(port); }

 private:
  using State = ActiveLoad::State;

  /// A flowing load's end, or a cut one's next retry.
  struct Alarm {
    Instant at;
    LoadId load;
    std::uint32_t version;
    bool operator>(const Alarm& other) const {
      return std::tie(at, load) > std::tie(other.at, other.load);
    }
  };

  std::shared_ptr<Path> path_of(Instant now, const ActiveLoad& active);
  void take_due_alarms(Instant now);
  void handle_alarm(Instant now, LoadId id, std::vector<Drained>& drained);
  void follow_rate(Instant now, LoadId id);
  bool is_blind(Instant now, const ActiveLoad& active);
  void launch(Instant now, LoadId id);
  void join(LoadId id, double limit);
  bool stays_for_fault(Instant now, LoadId id);
  void wait_for_retry(Instant now, LoadId id);
  /// Samples the bytes that the load has moved since its last update.
  void sample(Instant now, const ActiveLoad& active);
  void withdraw(Instant now, ActiveLoad& active);
  void finish(Instant now, LoadId id, std::vector<Drained>& drained);
  void retire(LoadId id, Instant not_before, std::vector<Drained>& drained);
  /// Adds to the links what paths have carried.
  void count_carried();
  void follow_faults(Instant now);
  void set_alarm(Instant at, LoadId id);
  [[nodiscard]] bool is_current(const Alarm& alarm) const {
    return loads_[alarm.load].version == alarm.version;
  }

  const Simulation& simulation_;
  Throughput* throughput_;
  Links links_;
  LinkFaults link_faults_;
  Paths paths_;
  TwinLoads twin_loads_;
  Recovery recovery_;
  LostTails lost_tails_;
  std::vector<ActiveLoad> loads_;  // By load.
  std::vector<LoadId> load_of_flow_;
  Contention contention_;
  std::vector<LoadId> launched_;  // Since the rates were last solved for.
  std::vector<double> wave_sizes_;
  std::vector<std::optional<double>> wave_payloads_;  // Across the fabric. Only for samples.
  std::vector<Alarm> alarms_;                         // A heap, in which most may be out of date.
  std::vector<Alarm> due_;
  std::vector<FlowId> solved_;
  std::vector<std::shared_ptr<Path>> uncounted_;  // They have carried bytes since count_carried().
  std::size_t under_way_ = 0;
  std::size_t flowing_ = 0;
  Instant now_{};
  Instant release_at_ = kNever;
  Instant last_failure_{};
  // As they were when the step began.
  std::uint64_t epoch_before_step_ = 0;
  std::int64_t lost_before_step_ = 0;
};

}  // namespace sennit::sim::flow
