#pragma once

#include "workload/fabric_work.h"

// What a collective library's software and protocols add to a collective's plans.
namespace sennit::workload {

/// The part of a collective that the node does, in the Simple protocol.
struct NodeWork {
  double steps = 0;                // From GPU to GPU, one after another.
  std::int64_t proxied_steps = 0;  // The same in a ring that leaves the node.
  Duration busy{};                 // Its links are busy for this long,
  Duration fill{};                 // and idle for this long while its pipeline fills.
  /// Whether the fabric's part has to wait for it, slice by slice.
  bool feeds_fabric = false;
};

/// Everything that one way to run a collective has to do.
struct Work {
  FabricWork fabric{};
  NodeWork node{};
  int limited_rails = 0;  // So many rails share the node's `collective_limit`, if it applies.
  double efficiency = 1;  // The share of the NICs' rate, and of that limit, that it can use.
  /// Whether a step's handshake is under way while the bytes of the step before still travel.
  bool overlaps_steps = false;
};

/// Plans run after the lead, and take the floor or more.
struct Timing {
  Duration lead{};
  Duration floor{};
};

/// The timing in the fastest of `protocols`. They differ only in their leads, so the choice holds
/// whatever the fabric does to the plans, and the time has no step where it changes.
Timing timing_of(const Work& work, std::span<const Protocol> protocols, const Node& node,
                 Bandwidth nic);

/// How long a GPU's links idle while it works through `busy` for so many peers at once.
Duration pipeline_fill(const Node& node, int peers, Duration busy, Bandwidth rate);

}  // namespace sennit::workload
