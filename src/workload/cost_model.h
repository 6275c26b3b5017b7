#pragma once

#include <deque>
#include <utility>

#include "collective/plugin_guard.h"
#include "workload/cluster.h"
#include "workload/plan_cost.h"

namespace sennit::workload {

/// The simulator's table of costs: it builds and prices each way to run one request on one layout.
class CostModel final : public collective::Costs {
 public:
  CostModel(const Cluster& cluster, const Request& request, collective::Layout layout,
            collective::PluginGuard& guard);

  /// It offers what NCCL or RCCLX would, and only a hierarchy wherever there are sites.
  [[nodiscard]] collective::Standing standing(const collective::Choice& choice) const override;
  std::int64_t cost(const collective::Choice& choice) override {
    return lower(choice).estimate.count();
  }
  [[nodiscard]] double margin() const override;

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

  [[nodiscard]] bool has_nvls() const;

  [[nodiscard]] LoweredCollective by_plan(const collective::Algorithm& algorithm) const;
  [[nodiscard]] LoweredCollective by_nvls() const;
  /// Nodes first, then `algorithm` along each rail of a site, and then once between sites.
  [[nodiscard]] LoweredCollective hierarchical(const collective::Algorithm& algorithm) const;

  /// The plan over a node's links.
  [[nodiscard]] LoweredCollective inside_node(const collective::Algorithm& algorithm) const;
  /// One plan over all members, wherever they are.
  [[nodiscard]] LoweredCollective flat(const collective::Algorithm& algorithm) const;
  /// Runs one ring for each member of a node. Each visits all members and leaves by its own NIC.
  [[nodiscard]] LoweredCollective ring_for_each_nic(const collective::Algorithm& algorithm) const;
  /// Along each node, and the algorithm on each rail, whatever sites the rail crosses.
  [[nodiscard]] LoweredCollective on_each_rail(const collective::Algorithm& algorithm) const;

  /// The parts of the composed collective that cross the fabric, for one of `chunks`.
  [[nodiscard]] std::vector<LoweredCollective::FabricPlan> composed(
      const collective::Algorithm& algorithm, collective::Layout layout, int chunks) const;
  [[nodiscard]] collective::Spec spec_of(collective::Operation operation,
                                         const collective::Algorithm& algorithm, int ranks,
                                         double bytes, int root, const MessageCost& link) const;

  [[nodiscard]] LoweredCollective cheapest_protocol(
      const std::function<LoweredCollective(Protocol)>& make) const;
  [[nodiscard]] Bandwidth scale_up_rate(Protocol protocol) const;
  [[nodiscard]] NodeWork around_node(Protocol protocol) const;
  [[nodiscard]] NodeWork nvls() const;
  [[nodiscard]] MessageCost cost_for(const LoweredCollective::FabricPlan& plan) const;
  [[nodiscard]] LoweredCollective complete(LoweredCollective lowered, NodeWork work,
                                           Protocol protocol) const;

  const Cluster& cluster_;
  const Request& request_;
  collective::Layout layout_;
  collective::PluginGuard& guard_;
  Node node_;    // With no costs, for bare NICs.
  double size_;  // On the wire.
  std::deque<std::pair<collective::Choice, LoweredCollective>> made_;
};

}  // namespace sennit::workload
