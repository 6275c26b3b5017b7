#pragma once

#include <map>

#include "sim/flow/link_faults.h"

namespace sennit::sim::flow {

/// Each bundle on a sprayed flow's way may have links to spare, and yet few or none of them may
/// join up into routes: two leaves can lose different spines. This finds what is left, as a limit
/// that the flows through the same faulty bundles share.
class CommonRoutes {
 public:
  CommonRoutes(const Simulation& simulation, Links& links, const LinkFaults& link_faults)
      : topology_(*simulation.topology), links_(links), link_faults_(link_faults) {}

  /// `faulty` holds the bundles on the way that faults touch. Returns nothing if their own rates
  /// say enough.
  std::optional<BundleId> limit_for(Instant now, fabric::NodeId from, fabric::NodeId to,
                                    std::vector<BundleId> faulty);

 private:
  struct Limit {
    BundleId bundle;
    std::uint64_t epoch;
  };

  /// The search for the most that one plane can carry.
  struct Search {
    struct Hop {
      fabric::NodeId far = 0;
      double room = 0;
    };

    /// Those of a switch that may have room.
    struct WaysOn {
      fabric::NextHops untried;
      Hop current;
    };

    Instant now;
    fabric::NodeId to;
    std::span<const BundleId> faulty;
    std::map<fabric::NodeId, WaysOn> ways_on{};
  };

  [[nodiscard]] bool can_add_up(std::span<const BundleId> faulty) const;
  double push(Search& search, fabric::NodeId node, double offered);

  const fabric::Topology& topology_;
  Links& links_;
  const LinkFaults& link_faults_;
  std::map<std::vector<BundleId>, Limit> limits_;
};

}  // namespace sennit::sim::flow
