#pragma once

#include <deque>
#include <utility>

#include "collective/plugin_guard.h"
#include "workload/fabric_work.h"

namespace sennit::workload {

/// Builds each way to run one request on one hierarchy, and estimates its time.
class CostModel {
 public:
  CostModel(const Cluster& cluster, const Request& request, const Teams& teams,
            collective::PluginGuard& guard);

  [[nodiscard]] const collective::Hierarchy& hierarchy() const { return hierarchy_; }
  [[nodiscard]] bool has_nvls() const;

  /// Throws an InputError that continues a sentence begun by the algorithm, if it cannot run here.
  const LoweredCollective& lower(const collective::Choice& choice);

 private:
  /// What a library's protocol for the size does to its steps and its rates.
  struct Protocol {
    double step = 1;
    double rate = 1;
  };

  /// The part of a lowered collective that the node does.
  struct NodeWork {
    Duration latency{};
    Duration busy{};
    /// Whether the fabric's part has to wait for it, slice by slice.
    bool feeds_fabric = false;
  };

  [[nodiscard]] LoweredCollective by_plan(const collective::Algorithm& algorithm) const;
  [[nodiscard]] LoweredCollective by_nvls() const;
  /// Nodes first, then `algorithm` along each rail of a site, and then once between sites.
  [[nodiscard]] LoweredCollective hierarchical(const collective::Algorithm& algorithm) const;

  /// The plan over a node's links.
  [[nodiscard]] LoweredCollective inside_node(const collective::Algorithm& algorithm) const;
  /// One plan over all members, wherever they are.
  [[nodiscard]] LoweredCollective flat(const collective::Algorithm& algorithm) const;
  /// Runs one ring for each rail. Each visits all members, and leaves a node by its own NIC.
  [[nodiscard]] LoweredCollective ring_for_each_nic(const collective::Algorithm& algorithm) const;
  /// Along each node, and the algorithm on each rail, whatever sites the rail crosses.
  [[nodiscard]] LoweredCollective on_each_rail(const collective::Algorithm& algorithm) const;

  /// The parts of the composed collective that cross the fabric, for one of `chunks`.
  [[nodiscard]] FabricWork composed(const collective::Algorithm& algorithm,
                                    const collective::Hierarchy& hierarchy, int chunks) const;
  [[nodiscard]] collective::Spec spec_of(collective::Operation operation,
                                         const collective::Algorithm& algorithm, int ranks,
                                         double bytes, int root, const MessageCost& link,
                                         bool stays_in_site = false) const;

  [[nodiscard]] LoweredCollective cheapest_protocol(
      const std::function<LoweredCollective(Protocol)>& make) const;
  [[nodiscard]] Bandwidth scale_up_rate(Protocol protocol) const;
  [[nodiscard]] NodeWork around_node(Protocol protocol) const;
  [[nodiscard]] NodeWork nvls() const;
  [[nodiscard]] LoweredCollective complete(const FabricWork& fabric, NodeWork work,
                                           Protocol protocol) const;

  const Cluster& cluster_;
  const Request& request_;
  const Teams& teams_;
  const collective::Hierarchy& hierarchy_;
  int most_in_node_;
  int fewest_in_node_;  // Of the nodes that have more than one member.
  collective::PluginGuard& guard_;
  Node node_;    // With no costs, for bare NICs.
  double size_;  // On the wire.
  std::deque<std::pair<collective::Choice, LoweredCollective>> made_;
};

}  // namespace sennit::workload
