#include "comm/udp/interfaces.h"

#include <algorithm>
#include <bit>
#include <memory>

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "comm/failure.h"
#include "core/entropy.h"
#include "core/error.h"

namespace sennit::comm::udp {
namespace {

std::string subnet_of(IpAddress address, const IpAddress& mask) {
  int length = 0;
  for (std::size_t i = 0; i < address.bytes.size(); ++i) {
    address.bytes[i] &= mask.bytes[i];
    length += std::popcount(mask.bytes[i]);
  }
  return fmt::format("{}/{}", address.to_string(), length);
}

bool is_link_local(const IpAddress& ip) {
  return ip.ipv6 && ip.bytes[0] == 0xfe && (ip.bytes[1] & 0xc0) == 0x80;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system_call("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ifa_addr);
    const std::optional<IpAddress> mask = IpAddress::of(entry->ifa_netmask);
    if (!address || !mask || is_link_local(*address)) continue;
    interfaces.push_back({entry->ifa_name, *address, subnet_of(*address, *mask),
                          (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return interfaces;
}

std::vector<Interface> interfaces_named(std::span<const Interface> own,
                                        std::span<const std::string> names, bool prefer_ipv6) {
  std::vector<Interface> chosen;
  for (const std::string& name : names) {
    auto found = std::ranges::find_if(own, [&](const Interface& each) {
      return each.name == name && each.address.ipv6 == prefer_ipv6;
    });
    if (found == own.end()) found = std::ranges::find(own, name, &Interface::name);
    if (found != own.end()) {
      chosen.push_back(*found);
      continue;
    }
    if (if_nametoindex(name.c_str()) != 0)
      throw InputError(fmt::format("SENNIT_INTERFACES names {}, which has no IP address", name));
    std::vector<std::string_view> known;
    for (const Interface& each : own) {
      if (std::ranges::find(known, each.name) == known.end()) known.push_back(each.name);
    }
    throw InputError(fmt::format("SENNIT_INTERFACES names {}, which this host lacks; {}", name,
                                 suggest(name, known)));
  }
  return chosen;
}

std::vector<Interface> interfaces_on_common_subnets(
    std::span<const Interface> own, std::span<const std::vector<std::string>> subnets_of_ranks,
    bool prefer_ipv6) {
  std::vector<Interface> common;
  for (const Interface& each : own) {
    const auto is_on_it = [&](const std::vector<std::string>& subnets) {
      return std::ranges::find(subnets, each.subnet) != subnets.end();
    };
    if (!each.address.is_loopback() && std::ranges::all_of(subnets_of_ranks, is_on_it))
      common.push_back(each);
  }
  // One family only, or an interface that has both would count twice.
  const auto is_other = [&](const Interface& each) { return each.address.ipv6 != prefer_ipv6; };
  if (!std::ranges::all_of(common, is_other)) std::erase_if(common, is_other);
  std::ranges::stable_sort(common, {}, &Interface::subnet);
  common.erase(std::ranges::unique(common, {}, &Interface::subnet).begin(), common.end());
  if (common.empty() || std::ssize(common) > kMaxPlanes) {
    throw InputError(
        fmt::format("SENNIT_INTERFACES=all found {} subnets that every rank is on, but needs 1 to "
                    "{}; name the interfaces, as eth0,eth1",
                    common.size(), kMaxPlanes));
  }
  return common;
}

Interface interface_towards(std::span<const Interface> own, const IpAddress& destination) {
  const std::optional<IpAddress> source = source_towards(destination);
  for (const Interface& each : own) {
    if (each.address == source) return each;
  }
  throw InputError(
      fmt::format("no interface reaches {}; set SENNIT_INTERFACES", destination.to_string()));
}

Interface first_outward_interface(std::span<const Interface> own) {
  for (const Interface& each : own) {
    if (each.running && !each.address.is_loopback()) return each;
  }
  throw InputError("the ranks are on several hosts, but only loopback is up on this one");
}

}  // namespace sennit::comm::udp
