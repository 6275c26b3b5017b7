#pragma once

#include <unordered_map>

#include "sim/flow/network_model.h"

namespace sennit::sim::flow {

/// What some flows add to a run's counters.
struct Volume {
  std::int64_t flows = 0;
  Bytes bytes = 0;
  std::int64_t packets = 0;
  Bytes between_sites = 0;

  void add(const Simulation& simulation, const Flow& flow, std::int64_t copies = 1);
};

/// A wave of one collective, between GPUs.
struct PlacedWave {
  int number = 0;
  int bursts = 1;
  std::vector<Flow> flows;
  Volume volume;
  /// It ends this long after its last byte has left, and no sooner after its start than its longest
  /// chain of messages takes.
  Duration flight{};
  Duration chain{};
  Duration acknowledgement{};
};

/// Turns collectives into waves, once each however often they run.
class CollectiveFlowCache {
 public:
  explicit CollectiveFlowCache(const Simulation& simulation) : simulation_(simulation) {}

  /// The answer lasts as long as the cache.
  std::span<const PlacedWave> waves_of(int job, const workload::Collective& collective);

 private:
  struct Entry {
    int job;
    workload::Collective collective;
    std::vector<PlacedWave> waves;
  };

  [[nodiscard]] PlacedWave place(const Entry& entry, const collective::Plan& plan,
                                 const collective::Wave& wave) const;

  const Simulation& simulation_;
  std::unordered_multimap<std::uint64_t, Entry> entries_;
  int wave_count_ = 0;
};

}  // namespace sennit::sim::flow
