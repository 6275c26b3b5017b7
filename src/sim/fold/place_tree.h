#pragma once

#include <algorithm>
#include <vector>

#include "fabric/topology.h"

namespace sennit::sim {

/// A computed fabric as sprayed flows see it: a tree for each site. A place is a GPU, or the
/// representative of a set of switches. It stands for the links between it and the place above.
class PlaceTree {
 public:
  static constexpr fabric::NodeId kNone = ~fabric::NodeId{0};

  explicit PlaceTree(const fabric::Topology& topology) : above_(topology.node_count(), kNone) {
    for (fabric::NodeId node = 0; node < above_.size(); ++node) {
      if (topology.is_border(node)) continue;
      const std::optional<fabric::Link> link = topology.link(uplink_of(topology, node));
      if (!link || link->far.node < node || topology.is_border(link->far.node)) continue;
      above_[node] = topology.representative(link->far.node);
    }
  }

  /// kNone at the top of a site.
  [[nodiscard]] fabric::NodeId above(fabric::NodeId place) const { return above_[place]; }

  /// One of the links that lead up from a place, if any does.
  static fabric::PortId uplink_of(const fabric::Topology& topology, fabric::NodeId place) {
    return {place, topology.is_gpu(place) ? 0 : topology.port_count(place) - 1};
  }

  /// A link belongs to the place at this end of it.
  static fabric::PortId lower_end(const fabric::Topology& topology, fabric::PortId port) {
    const fabric::PortId far = topology.link(port)->far;
    return topology.representative(port.node) < topology.representative(far.node) ? port : far;
  }

 private:
  std::vector<fabric::NodeId> above_;
};

}  // namespace sennit::sim
