#include "fabric/router.h"

#include <algorithm>

namespace sennit::fabric {

Router::Router(const Topology& topology, const FaultTimetable& faults, NodeId node,
               const Routing& routing)
    : forwarder_(topology.forwarder(node, *routing.forwarding, routing.seed)),
      stale_at_(routing.reconvergence ? Instant{} : kNever),
      topology_(topology),
      faults_(faults),
      node_(node),
      seed_(routing.seed),
      reconvergence_(routing.reconvergence) {}

void Router::converge(Instant now) {
  const Duration delay = *reconvergence_;
  knows_of_ = now - delay;
  stale_at_ = kNever;
  has_withdrawn_links_ = false;
  for (const Fault& fault : faults_.faults()) {
    if (!fault.takes_link_down() || fault.end_of_outage(fault.at) - fault.at <= delay) continue;
    stale_at_ = std::min(stale_at_, fault.next_change(knows_of_) + delay);
    has_withdrawn_links_ |= is_withdrawn_by(fault);
  }
  next_hops_.clear();
}

const NextHops& Router::ports_towards(NodeId destination) {
  const NextHops*& ports = next_hops_[destination];
  if (ports == nullptr) {
    const LinkPredicate is_withdrawn = [&](PortId port) {
      return std::ranges::any_of(faults_.members(faults_.set_at(port)), [&](int fault) {
        return is_withdrawn_by(faults_.faults()[fault]);
      });
    };
    NextHops found =
        has_withdrawn_links_ ? topology_.next_hops(node_, destination, is_withdrawn) : NextHops{};
    // With no way left, the packet goes the old way, and is counted against the fault that takes
    // it.
    if (found.empty()) found = topology_.next_hops(node_, destination, {});
    ports = &*distinct_next_hops_.insert(std::move(found)).first;
  }
  return *ports;
}

std::uint32_t Router::look_up(const FlowLabel& flow) {
  const NextHops& ports = ports_towards(flow.destination);
  // Resilient hashing: a flow whose port is still good keeps it.
  if (forwarder_ && std::ranges::binary_search(ports, forwarder_->egress(flow))) {
    return forwarder_->egress(flow);
  }
  return ports[hashed_choice(hash_of(seed_, node_, forwarder_.has_value()), flow,
                             static_cast<std::uint32_t>(ports.size()))];
}

/// Routing never learns of an outage that is over before it has converged.
bool Router::is_withdrawn_by(const Fault& fault) const {
  const Instant start = fault.outage_from(knows_of_);
  return start <= knows_of_ && fault.end_of_outage(start) - start > *reconvergence_;
}

std::vector<PortId> trace_path(const Topology& topology, const FlowLabel& flow,
                               const Forwarding& forwarding, std::uint64_t seed) {
  const FaultTimetable no_faults(topology, {});
  std::vector<PortId> path{{flow.source, flow.entropy.plane()}};
  for (NodeId node = 0; !topology.is_gpu(node = topology.link(path.back())->far.node);) {
    path.push_back(
        {node, static_cast<int>(
                   Router(topology, no_faults, node, {&forwarding, seed}).egress(flow, {}))});
  }
  return path;
}

}  // namespace sennit::fabric
