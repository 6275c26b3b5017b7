#include "fabric/faults.h"

#include <algorithm>
#include <map>

namespace sennit::fabric {

Instant Fault::outage_from(Instant now) const {
  if (!takes_link_down() || now >= until) return kNever;
  if (kind == Kind::kDown || now < at) return at;
  const Instant latest = at + (now - at) / period * period;
  if (now < latest + down_for) return latest;
  return latest + period < until ? latest + period : kNever;
}

FaultTimetable::FaultTimetable(const Topology& topology, std::span<const Fault> faults)
    : faults_(faults), sets_by_port_(faults.empty() ? 0 : topology.node_count()) {
  // The sets form a tree, in which each is its parent plus one fault. Most are only intermediate,
  // so members are listed only for the sets that a port ends up with.
  struct SetNode {
    SetId parent = kHealthy;
    int fault = -1;
  };
  std::vector<SetNode> tree(1);
  for (int fault = 0; fault < std::ssize(faults); ++fault) {
    std::map<SetId, SetId> with_fault;
    const auto add_to = [&](PortId port) {
      sets_by_port_[port.node].resize(topology.port_count(port.node), kHealthy);
      SetId& set = sets_by_port_[port.node][port.port];
      if (tree[set].fault == fault) return;
      const auto [entry, is_new] = with_fault.try_emplace(set, static_cast<SetId>(tree.size()));
      if (is_new) tree.push_back({set, fault});
      set = entry->second;
    };
    for (const PortId port : faults[fault].ports) {
      add_to(port);
      add_to(topology.link(port)->far);
    }
  }
  sets_.resize(tree.size());
  for (const std::vector<SetId>& of_node : sets_by_port_) {
    for (const SetId set : of_node) {
      if (!sets_[set].empty()) continue;
      for (SetId part = set; part != kHealthy; part = tree[part].parent) {
        sets_[set].push_back(tree[part].fault);
      }
      std::ranges::reverse(sets_[set]);
    }
  }
}

bool FaultTimetable::is_down(SetId set, Instant now) const {
  return std::ranges::any_of(members(set),
                             [&](int fault) { return faults_[fault].outage_from(now) <= now; });
}

Instant FaultTimetable::next_change(SetId set, Instant now) const {
  Instant next = kNever;
  for (const int fault : members(set)) next = std::min(next, faults_[fault].next_change(now));
  return next;
}

}  // namespace sennit::fabric
