#pragma once

#include <queue>

#include "sim/flow/circuit_switches.h"
#include "sim/flow/network_model.h"
#include "sim/sampling/throughput.h"

namespace sennit::sim::flow {

/// An optical fabric. Whenever its switches fall idle, all that waits is scheduled as one round.
class CircuitModel final : public NetworkModel {
 public:
  /// `throughput` may be null.
  CircuitModel(const Simulation& simulation, Throughput* throughput);

  void start(Instant now, LoadId id, const Load& load) override;
  Instant next_event(Instant now) override;
  void advance(Instant now, std::vector<Drained>& drained) override;
  [[nodiscard]] bool is_moving() const override { return !is_dark_ || !ends_.empty(); }
  void report(RunStats& stats, Result& result) override;
  [[nodiscard]] double sent_by(fabric::PortId port) const override;

 private:
  /// What one load still has to send between one pair.
  struct Piece {
    CircuitDemand demand;
    LoadId load;
    int traffic_class;
    double payload_rate;  // Bytes for each second of a circuit.
  };

  struct LoadProgress {
    std::size_t pieces = 0;  // That no round has served.
    Instant end{};
    std::optional<fabric::PortId> last_port;
  };

  using End = std::pair<Instant, LoadId>;

  void begin_round(Instant now);
  void sample(const Piece& piece, const Service& service, Instant start, Instant end);
  void end_round(Instant now);
  [[nodiscard]] Instant next_fault_change(Instant now) const;

  const Simulation& simulation_;
  Throughput* throughput_;
  Bandwidth link_rate_;
  fabric::FaultTimetable faults_;
  CircuitSwitches switches_;
  std::vector<Piece> waiting_;  // Oldest first.
  std::vector<LoadProgress> loads_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
  Instant round_end_ = kNever;
  bool is_dark_ = false;             // No circuit carries anything.
  std::vector<Duration> sent_;       // By GPU, as time on one circuit.
  std::vector<Duration> received_;   // Likewise, but only for samples.
  std::vector<Instant> copies_end_;  // By GPU, outwards and inwards, on NVLink.
};

}  // namespace sennit::sim::flow
