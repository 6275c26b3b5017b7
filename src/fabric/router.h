#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "fabric/faults.h"
#include "fabric/topology.h"

namespace sennit::fabric {

/// How a fabric's switches choose ports, and how its routes follow its faults.
struct Routing {
  const Forwarding* forwarding = nullptr;
  std::uint64_t seed = 0;
  /// How long after a link goes down or comes back every switch's routes reflect it. Absent if they
  /// never do.
  std::optional<Duration> reconvergence;
  Forwarding::SelectorFactory make_selector;  // Empty unless switches choose for themselves.
};

/// One switch's choice of port on any topology, at any time. Computed where it can be, and
/// otherwise looked up once for each destination.
class Router {
 public:
  /// The first two outlive the router.
  Router(const Topology& topology, const FaultTimetable& faults, NodeId node,
         const Routing& routing);

  /// `now` never decreases.
  std::uint32_t egress(const FlowLabel& flow, Instant now) {
    if (now >= stale_at_) [[unlikely]] {
      converge(now);
    }
    return forwarder_ && !has_withdrawn_links_ ? forwarder_->egress(flow) : look_up(flow);
  }

  /// All the ports that routing offers towards a GPU, for a switch that chooses for itself.
  const NextHops& next_hops(NodeId destination, Instant now) {
    if (now >= stale_at_) converge(now);
    return ports_towards(destination);
  }

 private:
  void converge(Instant now);
  const NextHops& ports_towards(NodeId destination);
  std::uint32_t look_up(const FlowLabel& flow);
  [[nodiscard]] bool is_withdrawn_by(const Fault& fault) const;

  std::optional<Forwarder> forwarder_;
  Instant stale_at_;
  bool has_withdrawn_links_ = false;
  Instant knows_of_{};  // The state of the links that the routes reflect is that of this time.
  const Topology& topology_;
  const FaultTimetable& faults_;
  NodeId node_;
  std::uint64_t seed_;
  std::optional<Duration> reconvergence_;
  std::unordered_map<NodeId, const NextHops*> next_hops_;
  std::set<NextHops> distinct_next_hops_;
};

/// The ports that a packet leaves by on a healthy fabric, from its source GPU's on.
std::vector<PortId> trace_path(const Topology& topology, const FlowLabel& flow,
                               const Forwarding& forwarding, std::uint64_t seed);

}  // namespace sennit::fabric
