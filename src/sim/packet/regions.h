#pragma once

#include <memory>
#include <vector>

#include "sim/packet/host_block.h"
#include "sim/packet/region.h"
#include "sim/run_options.h"

namespace sennit::sim::packet {

/// All the state of a run: hosts first, in blocks, and then a region for each switch.
class Regions {
 public:
  /// `simulation` outlives the regions.
  Regions(const Simulation& simulation, const RunOptions& options);

  [[nodiscard]] const Environment& env() const { return env_; }
  [[nodiscard]] int region_count() const { return static_cast<int>(regions_.size()); }

  /// A switch is made when a packet first reaches it. Threads may ask for different regions at
  /// once.
  Region& region(RegionId id) {
    if (!regions_[id]) [[unlikely]] {
      regions_[id] = make_switch(id - env_.gpu_regions + env_.gpus);
    }
    return *regions_[id];
  }

  /// One for each thread that runs regions. It lasts as long as they do.
  Context& add_context(Duration window);
  [[nodiscard]] std::span<const std::unique_ptr<Context>> contexts() const { return contexts_; }

  /// For each job, how many ranks have anything to do.
  [[nodiscard]] const std::vector<int>& busy_ranks() const { return busy_ranks_; }

  /// The busiest links over the first `time` of the run.
  [[nodiscard]] std::vector<LinkLoad> hottest_links(Duration time) const;

  [[nodiscard]] PortLoad load_at(fabric::PortId port) const;
  /// Leaves out nodes that nothing has reached.
  void visit_ports(const std::function<void(const PortLoad&)>& visit) const;
  void visit_paused_queues(const std::function<void(PausedQueue)>& visit) const;
  void visit_gpus(const std::function<void(const Gpu&)>& visit) const;

 private:
  [[nodiscard]] std::unique_ptr<Region> make_switch(NodeId node) const;

  Environment env_;
  bool keep_flows_;
  CriticalPathRelay critical_paths_;
  ChunkPool chunks_;
  std::vector<std::unique_ptr<Context>> contexts_;
  std::vector<std::unique_ptr<Region>> regions_;
  std::vector<HostBlock*> host_blocks_;
  std::vector<int> busy_ranks_;
};

}  // namespace sennit::sim::packet
