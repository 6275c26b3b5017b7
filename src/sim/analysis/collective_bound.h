#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/analysis/nic_bound.h"
#include "sim/exec/collective_flow_cache.h"

namespace sennit::sim {

/// How soon each member of a collective could be done, on either engine.
///
/// The packet engine lets each member go on as its own messages come in, and the flow engine starts
/// and ends all members together. So these bounds use only what the plan forces on a member, and
/// none exceeds the time of the waves run whole, one after another. Their cost follows the waves'
/// flows, and not the collective's size.
struct CollectiveBound {
  struct Member {
    /// Whose data it needs, and so who must have joined before it can be done.
    enum class Needs : std::uint8_t { kNobody, kSource, kEveryone };

    Needs needs = Needs::kNobody;
    Duration after_opening{};  // What it takes if all members are there when the collective opens.
    Duration after_joining{};  // What its own sends take, however early the others were.
    NicBound sends;
    NicBound receives;
  };

  /// The member that holds all the data, if one does. The collective opens when that member joins,
  /// and otherwise when the first does.
  std::optional<int> source;
  std::vector<Member> members;
};

/// `waves` are the collective's, from the cache.
CollectiveBound bound_of(const Simulation& simulation, const Placement& placement,
                         const workload::Collective& collective, std::span<const PlacedWave> waves);

/// Merges members into `count` sets, each with a bound that holds for all of its members.
CollectiveBound least_among_twins(const CollectiveBound& bound, int count,
                                  const std::function<int(int member)>& set_of);

}  // namespace sennit::sim
