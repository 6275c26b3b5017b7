#pragma once

#include <map>
#include <vector>

#include "collective/plugin_guard.h"
#include "workload/cluster.h"

namespace sennit::workload {

/// Has the tuner decide how a job's collectives run, as NCCL or RCCL would. A workload asks for its
/// lowerings when it is made, and keeps the cache, which owns them.
class LoweringCache {
 public:
  explicit LoweringCache(Cluster cluster) : cluster_(std::move(cluster)) {}

  /// Takes time in proportion to the group's size. Groups with equal layouts share one result.
  /// Throws an InputError that continues a sentence begun by the algorithm, if it cannot run there.
  const LoweredCollective& lower(const Request& request, const Group& group);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }

 private:
  struct Entry {
    Request request;
    LoweredCollective lowered;
  };

  LoweredCollective make(const Request& request, collective::Layout layout);

  Cluster cluster_;
  collective::PluginGuard guard_;
  std::multimap<Bytes, Entry> entries_;
};

/// Loads for `members` that average 1 and fall off by Zipf's law from `peak`, in a seeded order.
std::vector<double> skewed_loads(int members, double peak, std::uint64_t seed);

}  // namespace sennit::workload
