#include "comm/udp/interfaces.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <memory>

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "comm/failure.h"
#include "core/error.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

/// What Docker, libvirt, LXC, Podman and Kubernetes call the devices that face their guests.
constexpr auto kGuestDevices = std::to_array<std::string_view>(
    {"docker", "virbr", "lxcbr", "lxdbr", "podman", "cni", "kube-", "flannel"});

std::string subnet_of(IpAddress address, const IpAddress& mask, std::array<int, 2>& routed) {
  int length = 0;
  for (std::size_t i = 0; i < address.bytes.size(); ++i) {
    address.bytes[i] &= mask.bytes[i];
    length += std::popcount(mask.bytes[i]);
  }
  if (length == (address.ipv6 ? 128 : 32))
    return fmt::format("routed {}/{}", routed[address.ipv6 ? 1 : 0]++, length);
  return fmt::format("{}/{}", address.to_string(), length);
}

bool is_link_local(const IpAddress& ip) {
  return ip.ipv6 ? ip.bytes[0] == 0xfe && (ip.bytes[1] & 0xc0) == 0x80
                 : ip.bytes[0] == 169 && ip.bytes[1] == 254;
}

}  // namespace

std::string host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unknown;
  return boot + std::filesystem::read_symlink("/proc/thread-self/ns/net", unknown).string();
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system_call("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  std::array<int, 2> routed{};
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ifa_addr);
    const std::optional<IpAddress> mask = IpAddress::of(entry->ifa_netmask);
    if (!address || !mask || (address->ipv6 && is_link_local(*address))) continue;
    const std::string name = entry->ifa_name;
    const bool is_inward = (entry->ifa_flags & IFF_LOOPBACK) != 0 || is_link_local(*address) ||
                           std::ranges::any_of(kGuestDevices, [&](std::string_view prefix) {
                             return name.starts_with(prefix);
                           });
    interfaces.push_back({name, *address, is_inward ? "" : subnet_of(*address, *mask, routed),
                          if_nametoindex(name.c_str()), (entry->ifa_flags & IFF_RUNNING) != 0,
                          is_inward});
  }
  return interfaces;
}

std::vector<Interface> interfaces_named(std::span<const Interface> own,
                                        std::span<const std::string> names, bool prefer_ipv6,
                                        std::string_view variable) {
  std::vector<Interface> chosen;
  for (const std::string& name : names) {
    auto found = std::ranges::find_if(own, [&](const Interface& each) {
      return each.name == name && each.address.ipv6 == prefer_ipv6;
    });
    if (found == own.end()) found = std::ranges::find(own, name, &Interface::name);
    if (found != own.end()) {
      if (const auto twin = std::ranges::find(chosen, found->index, &Interface::index);
          twin != chosen.end())
        throw InputError(
            fmt::format("{} names {} and {}, which are one link", variable, twin->name, name));
      chosen.emplace_back(*found).is_pinned = true;
      continue;
    }
    if (if_nametoindex(name.c_str()) != 0)
      throw InputError(fmt::format("{} names {}, which has no IP address", variable, name));
    std::vector<std::string_view> known;
    for (const Interface& each : own) {
      if (std::ranges::find(known, each.name) == known.end()) known.push_back(each.name);
    }
    throw InputError(fmt::format("{} names {}, which this host lacks; {}", variable, name,
                                 suggest(name, known)));
  }
  return chosen;
}

std::vector<Interface> interfaces_matching(std::span<const Interface> own,
                                           std::string_view pattern) {
  std::string_view list = pattern;
  const bool excludes = list.starts_with('^');
  if (excludes) list.remove_prefix(1);
  const bool is_exact = list.starts_with('=');
  if (is_exact) list.remove_prefix(1);
  std::vector<Interface> matching;
  for (const Interface& each : own) {
    const bool is_listed = std::ranges::any_of(split(list, ','), [&](std::string_view word) {
      return !word.empty() && (is_exact ? each.name == word : each.name.starts_with(word));
    });
    if (is_listed != excludes) matching.push_back(each);
  }
  if (matching.empty()) {
    throw InputError(
        fmt::format("NCCL_SOCKET_IFNAME={} matches no interface of this host; mend it, or set "
                    "SENNIT_INTERFACES",
                    pattern));
  }
  return matching;
}

std::optional<Interface> interface_towards(std::span<const Interface> own,
                                           const IpAddress& destination) {
  const std::optional<IpAddress> source = source_towards(destination);
  for (const Interface& each : own) {
    if (each.address == source) return each;
  }
  return std::nullopt;
}

std::optional<Interface> likeliest_interface(std::span<const Interface> own, bool prefer_ipv6) {
  const auto unlikeliness = [&](const Interface& each) {
    return std::array{!each.running || each.address.is_loopback(), each.is_inward,
                      each.address.ipv6 != prefer_ipv6};
  };
  const auto best = std::ranges::min_element(own, {}, unlikeliness);
  if (best == own.end() || unlikeliness(*best)[0]) return std::nullopt;
  return *best;
}

}  // namespace sennit::comm::udp
