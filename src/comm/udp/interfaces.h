#pragma once

#include <span>
#include <string>
#include <vector>

#include "comm/udp/ip.h"

namespace sennit::comm::udp {

/// One address of one of this host's network interfaces.
struct Interface {
  std::string name;
  IpAddress address;
  /// As "10.0.1.0/24". An address that is alone in its subnet has its place among such instead.
  std::string subnet;
  unsigned index = 0;
  bool running = true;
  /// It is loopback, a container bridge or link-local, and so is unlikely to reach another host.
  bool is_inward = false;
  /// The user chose it, so packets leave by it whatever the routes say.
  bool is_pinned = false;
};

/// The same for processes of one kernel and one network namespace.
std::string host_identity();

/// In the kernel's order, less IPv6's link-local addresses, which name no host by themselves.
std::vector<Interface> list_interfaces();

/// The interfaces of these names, each with an address of the preferred family if it has one. An
/// InputError names `variable` as their source.
std::vector<Interface> interfaces_named(std::span<const Interface> own,
                                        std::span<const std::string> names, bool prefer_ipv6,
                                        std::string_view variable);

/// Those that a value of NCCL_SOCKET_IFNAME selects: prefixes, or whole names after "=", or all
/// others after "^". Throws an InputError if there is none.
std::vector<Interface> interfaces_matching(std::span<const Interface> own,
                                           std::string_view pattern);

std::optional<Interface> interface_towards(std::span<const Interface> own,
                                           const IpAddress& destination);

/// The one most likely to lead off this host, if any is up and is not loopback.
std::optional<Interface> likeliest_interface(std::span<const Interface> own, bool prefer_ipv6);

}  // namespace sennit::comm::udp
