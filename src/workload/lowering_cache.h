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
  /// The same for groups of one size that run it at the same time, and so share the fabric.
  std::vector<const LoweredCollective*> lower(const Request& request,
                                              std::span<const Group> groups);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }

 private:
  struct Entry {
    Request request;
    std::size_t groups;  // How many run it side by side.
    LoweredCollective lowered;
  };

  const Teams& teams_of(const Request& request, const Group& group);
  const LoweredCollective& lower_alike(const Request& request, const Teams& teams,
                                       std::span<const Group> groups);
  LoweredCollective make(const Request& request, const Teams& teams, std::span<const Group> groups);

  Cluster cluster_;
  collective::PluginGuard guard_;
  std::map<collective::Layout, Teams> even_teams_;
  /// By the members of each node, and the nodes of each site.
  std::map<std::pair<collective::Nodes, std::vector<int>>, Teams> listed_teams_;
  std::map<const Teams*, std::multimap<Bytes, Entry>> entries_;
};

/// Loads for `members` that average 1 and fall off by Zipf's law from `peak`, in a seeded order.
std::vector<double> skewed_loads(int members, double peak, std::uint64_t seed);

}  // namespace sennit::workload
