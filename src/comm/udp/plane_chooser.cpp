#include "comm/udp/plane_chooser.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "comm/bootstrap/socket.h"
#include "core/entropy.h"
#include "core/error.h"

namespace sennit::comm::udp {
namespace {

enum OfferWord : std::size_t { kOfferHost, kOfferRouted, kOfferLikeliest, kOfferSubnets };

std::optional<IpAddress> meeting_place_of(const Settings& settings) {
  const std::string& store = settings.network.store_host;
  if (settings.root.empty() && store.empty()) return std::nullopt;
  try {
    const auto place =
        bootstrap::Address::resolve(settings.root.empty() ? store + ":1" : settings.root);
    return IpAddress::of(reinterpret_cast<const sockaddr*>(&place.storage));
  } catch (const InputError&) {
    return std::nullopt;  // The other ranks' addresses will show the way.
  }
}

std::string address_or_nothing(const std::optional<Interface>& interface) {
  return interface ? interface->address.to_string() : "";
}

/// Those that every rank is on. An address that two hosts both have leads to neither, as with a
/// bridge for guests, so its subnet is left out.
std::vector<std::string> common_subnets(std::span<const PlaneChooser::Offer> offers) {
  std::map<std::string_view, std::size_t> ranks_on;
  std::map<std::string_view, std::string_view> owners;
  std::set<std::string_view> unusable;
  for (const PlaneChooser::Offer& each : offers) {
    std::set<std::string_view> subnets;
    for (std::size_t at = kOfferSubnets; at + 1 < each.size(); at += 2) {
      subnets.insert(each[at]);
      if (owners.try_emplace(each[at + 1], each[kOfferHost]).first->second != each[kOfferHost])
        unusable.insert(each[at]);
    }
    for (const std::string_view subnet : subnets) ++ranks_on[subnet];
  }
  std::vector<std::string> common;
  for (const auto& [subnet, ranks] : ranks_on) {
    if (ranks == offers.size() && !unusable.contains(subnet)) common.emplace_back(subnet);
  }
  return common;
}

}  // namespace

PlaneChooser::PlaneChooser(const Settings& settings, const std::optional<FabricMap>& map)
    : network_(settings.network),
      meeting_place_(meeting_place_of(settings)),
      prefers_ipv6_(map || (meeting_place_ && meeting_place_->ipv6)) {
  if (!map) return;
  std::ranges::stable_partition(own_,
                                [&](const Interface& each) { return map->has_host(each.address); });
}

std::vector<Interface> PlaneChooser::candidates() const {
  return network_.nccl_interfaces.empty() ? own_
                                          : interfaces_matching(own_, network_.nccl_interfaces);
}

/// Nothing for loopback, as when the root is this host's own name, or 0.0.0.0.
std::optional<Interface> PlaneChooser::towards_meeting_place(
    std::span<const Interface> among) const {
  std::optional<Interface> found =
      meeting_place_ ? interface_towards(among, *meeting_place_) : std::nullopt;
  return found && !found->address.is_loopback() ? found : std::nullopt;
}

PlaneChooser::Offer PlaneChooser::offer() const {
  std::vector<Interface> among;
  try {
    among = candidates();
  } catch (const InputError&) {
    among.clear();  // choose() says so, if it matters.
  }
  Offer words = {host_, address_or_nothing(towards_meeting_place(among)),
                 address_or_nothing(likeliest_interface(among, prefers_ipv6_))};
  if (network_.interfaces != Offer{"all"}) return words;
  for (const Interface& each : own_) {
    if (!each.is_inward) words.insert(words.end(), {each.subnet, each.address.to_string()});
  }
  return words;
}

/// It has the host if all ranks are on one, the first address of each kind, and the common subnets.
PlaneChooser::Offer PlaneChooser::combine(std::span<const Offer> offers) {
  Offer combined = {offers[0].at(kOfferHost), "", ""};
  for (const Offer& each : offers) {
    if (each.at(kOfferHost) != combined[kOfferHost]) combined[kOfferHost].clear();
    for (const OfferWord word : {kOfferRouted, kOfferLikeliest}) {
      if (combined[word].empty()) combined[word] = each.at(word);
    }
  }
  for (std::string& subnet : common_subnets(offers)) combined.push_back(std::move(subnet));
  return combined;
}

std::vector<Interface> PlaneChooser::choose_alone() const {
  Offer combined = combine(std::array{offer()});
  combined[kOfferHost].clear();
  return choose(combined);
}

std::vector<Interface> PlaneChooser::choose(const Offer& combined) const {
  if (network_.interfaces == Offer{"all"}) return on_common_subnets(combined);
  if (!network_.interfaces.empty())
    return interfaces_named(own_, network_.interfaces, prefers_ipv6_, "SENNIT_INTERFACES");
  if (combined.at(kOfferHost) == host_) {
    std::optional<Interface> found =
        meeting_place_ ? interface_towards(own_, *meeting_place_) : std::nullopt;
    if (!found) found = interface_towards(own_, {false, {127, 0, 0, 1}});
    if (!found) throw InputError("loopback is down; bring it up, or set SENNIT_INTERFACES");
    return {*found};
  }
  if (!network_.gloo_interfaces.empty())
    return interfaces_named(own_, network_.gloo_interfaces, prefers_ipv6_, "GLOO_SOCKET_IFNAME");
  return {by_default(combined)};
}

Interface PlaneChooser::by_default(const Offer& combined) const {
  const std::vector<Interface> among = candidates();
  if (const std::optional<Interface> found = towards_meeting_place(among)) return *found;
  // All ranks that lack such a route take theirs to one and the same address.
  for (const OfferWord word : {kOfferRouted, kOfferLikeliest}) {
    const std::optional<IpAddress> address = IpAddress::parse(combined.at(word));
    const std::optional<Interface> found =
        address ? interface_towards(among, *address) : std::nullopt;
    if (found && !found->address.is_loopback()) return *found;
  }
  if (const std::optional<Interface> found = likeliest_interface(among, prefers_ipv6_))
    return *found;
  throw InputError("the ranks are on several hosts, but only loopback is up on this one");
}

std::vector<Interface> PlaneChooser::on_common_subnets(const Offer& combined) const {
  std::vector<Interface> common = own_;
  std::erase_if(common, [&](const Interface& each) {
    return std::count(combined.begin() + kOfferSubnets, combined.end(), each.subnet) == 0;
  });
  // One family only, or an interface that has both would count twice.
  const auto is_other = [&](const Interface& each) { return each.address.ipv6 != prefers_ipv6_; };
  if (!std::ranges::all_of(common, is_other)) std::erase_if(common, is_other);
  std::ranges::stable_sort(common, {}, &Interface::subnet);

  std::vector<Interface> chosen;
  for (const Interface& each : common) {
    const auto is_taken = [&](const Interface& other) {
      return other.subnet == each.subnet || other.index == each.index;
    };
    if (std::ranges::none_of(chosen, is_taken)) chosen.emplace_back(each).is_pinned = true;
  }
  if (chosen.empty() || std::ssize(chosen) > kMaxPlanes) {
    throw InputError(
        fmt::format("SENNIT_INTERFACES=all found {} subnets that every rank is on, but needs 1 to "
                    "{}; name the interfaces, as eth0,eth1",
                    chosen.size(), kMaxPlanes));
  }
  return chosen;
}

}  // namespace sennit::comm::udp
