#pragma once

#include "sim/flow/recovery.h"
#include "sim/sampling/throughput.h"

namespace sennit::sim::flow {

/// A packet fabric in which each load is a flow at its max-min fair rate.
class MaxMinModel final : public NetworkModel {
 public:
  /// `throughput` may be null.
  MaxMinModel(const Simulation& simulation, Throughput* throughput);

  void start(Instant now, LoadId id, const Load& load) override;
  Instant next_event(Instant now) override;
  void advance(Instant now, std::vector<Drained>& drained) override;
  [[nodiscard]] bool is_moving() const override { return flowing_ > 0; }
  [[nodiscard]] bool has_failed(LoadId id) const override {
    return loads_[id].state == State::kFailed;
  }
  std::optional<Flow> stuck_flow(LoadId id) override;
  void report(RunStats& stats, Result& result) override;
  [[nodiscard]] double sent_by(fabric::PortId port) const override { return links_.sent_by(port); }

 private:
  enum class State : std::uint8_t { kAbsent, kFlowing, kCut, kFailed };

  struct ActiveLoad {
    Load load;
    Flow message{};  // The one flow of a load that is no wave.
    std::shared_ptr<Path> path;
    State state = State::kAbsent;
    int retries = 0;
    FlowId flow_id = 0;
    std::uint32_t version = 0;  // An alarm with another version is stale.
    // In the bytes of its busiest connection.
    double size = 0;
    double left = 0;
    double left_when_joined = 0;
    double rate = 0;
    double slowest_rate = 0;
    LinkId bottleneck = kNoLink;  // At its slowest.
    Instant started;
    Instant updated;  // When `left` was true, or when it last tried a path that was cut.
    Instant not_before;
  };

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
  double achieved_rate(const ActiveLoad& active);
  void launch(Instant now, LoadId id);
  void wait_for_retry(Instant now, LoadId id);
  /// Samples the bytes that the load has moved since its last update.
  void sample(Instant now, const ActiveLoad& active);
  void withdraw(Instant now, ActiveLoad& active);
  void finish(Instant now, LoadId id, std::vector<Drained>& drained);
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
  Recovery recovery_;
  std::vector<ActiveLoad> loads_;  // By load.
  std::vector<LoadId> load_of_flow_;
  std::vector<double> wave_sizes_;
  std::vector<std::optional<double>> wave_payloads_;  // Across the fabric. Only for samples.
  std::vector<Alarm> alarms_;                         // A heap, in which most may be out of date.
  std::vector<FlowId> solved_;
  std::size_t under_way_ = 0;
  std::size_t flowing_ = 0;
  Instant now_{};
  Instant release_at_ = kNever;
  Instant last_failure_{};
};

}  // namespace sennit::sim::flow
