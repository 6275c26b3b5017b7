#include "fabric/switch_config.h"

#include <algorithm>

#include "fabric/headroom.h"

namespace sennit::fabric {

int SwitchConfig::lossless_classes() const {
  return static_cast<int>(std::ranges::count_if(classes, &TrafficClass::lossless));
}

Bytes SwitchConfig::needed_headroom(const Topology& topology, PortId port) const {
  const std::optional<Link> link = topology.link(port);
  if (!link) return 0;
  const LinkKind& out = topology.link_kinds()[link->kind];
  return simulated_headroom(
      out.rate, 2 * out.delay + out.switch_delay + topology.kind_of(link->far).switch_delay,
      reserved);
}

Bytes SwitchConfig::dedicated_buffer(const Topology& topology, NodeId node) const {
  const int lossless = lossless_classes();
  if (topology.is_border(node)) return 0;
  Bytes bytes = 0;
  for (int port = 0, ports = topology.port_count(node); lossless > 0 && port < ports; ++port) {
    if (const Bytes needed = needed_headroom(topology, {node, port})) {
      bytes += headroom.value_or(needed) + reserved;
    }
  }
  return bytes * lossless;
}

}  // namespace sennit::fabric
