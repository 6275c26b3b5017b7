#pragma once

#include <queue>
#include <unordered_map>

#include "sim/analysis/unloaded.h"
#include "sim/flow/network_model.h"

namespace sennit::sim::flow {

/// A healthy fabric that never queues, for a job's ideal time. Each load has its NICs to itself.
class EmptyCarrier final : public NetworkModel {
 public:
  explicit EmptyCarrier(const Simulation& simulation)
      : simulation_(simulation),
        drains_(2 * static_cast<std::size_t>(simulation.topology->gpu_count())) {}

  void start(Instant now, LoadId id, const Load& load) override;
  Instant next_event(Instant /*now*/) override {
    return ends_.empty() ? kNever : ends_.top().first;
  }
  void advance(Instant now, std::vector<Drained>& drained) override;

  /// When the busiest NIC would be done, had its loads taken turns.
  [[nodiscard]] Duration busiest_nic() const;

 private:
  using End = std::pair<Instant, LoadId>;

  /// One direction of one NIC.
  struct Occupancy {
    std::size_t drain;
    Duration time;
    Duration tail;
  };

  struct Cost {
    std::vector<Occupancy> occupancies;
    Duration longest{};
  };

  void add(const Flow& flow, Cost& cost) const;
  [[nodiscard]] Cost cost_of_wave(std::span<const Flow> flows) const;

  const Simulation& simulation_;
  std::vector<NicDrain> drains_;
  std::unordered_map<int, Cost> waves_;
  Cost message_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
};

}  // namespace sennit::sim::flow
