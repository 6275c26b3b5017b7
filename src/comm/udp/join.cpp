#include "comm/udp/join.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/bootstrap/secrets.h"
#include "comm/bootstrap/socket.h"
#include "comm/udp/endpoint.h"
#include "comm/udp/fabric_map.h"
#include "core/random.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

using bootstrap::pack;
using bootstrap::unpack;
using Words = std::vector<std::string>;

/// Gathers what `step` returns on every rank, or throws the first rank's error on all of them.
std::vector<Words> gather_outcomes(bootstrap::Rendezvous& rendezvous, int rank,
                                   const std::function<Words()>& step) {
  Words own;
  try {
    own = {std::to_string(SENNIT_SUCCESS), pack(step())};
  } catch (const InputError& error) {
    own = {std::to_string(SENNIT_INVALID_ARGUMENT), fmt::format("rank {}: {}", rank, error.what())};
  } catch (const Failure& failure) {
    own = {std::to_string(failure.status()), failure.what()};
  }
  std::vector<Words> all;
  for (const std::string& packed : rendezvous.all_gather(pack(own))) {
    const Words outcome = unpack(packed);
    const auto status = static_cast<sennit_status>(std::stoi(outcome.at(0)));
    if (status == SENNIT_INVALID_ARGUMENT) throw InputError(outcome.at(1));
    if (status != SENNIT_SUCCESS) throw Failure(status, outcome.at(1));
    all.push_back(unpack(outcome.at(1)));
  }
  return all;
}

/// Nothing where the ranks meet in a store, or at a local socket.
std::optional<IpAddress> root_address(const Settings& settings) {
  if (settings.root.empty()) return std::nullopt;
  const bootstrap::Address root = bootstrap::Address::resolve(settings.root);
  return IpAddress::of(reinterpret_cast<const sockaddr*>(&root.storage));
}

std::vector<Interface> choose_interfaces(const Settings& settings, std::vector<Interface> own,
                                         std::span<const Words> subnets, bool one_machine,
                                         const std::optional<FabricMap>& map) {
  const std::optional<IpAddress> root = root_address(settings);
  const bool prefer_ipv6 = map || (root && root->ipv6);
  if (map) {
    std::ranges::stable_partition(
        own, [&](const Interface& each) { return map->has_host(each.address); });
  }
  const Words& names = settings.network.interfaces;
  if (names == Words{"all"}) return interfaces_on_common_subnets(own, subnets, prefer_ipv6);
  if (!names.empty()) return interfaces_named(own, names, prefer_ipv6);
  if (!root) {
    return {one_machine ? interface_towards(own, {false, {127, 0, 0, 1}})
                        : first_outward_interface(own)};
  }
  const Interface towards_root = interface_towards(own, *root);
  if (one_machine || !towards_root.address.is_loopback()) return {towards_root};
  // This happens if rank 0 listens on 0.0.0.0. Other hosts cannot reach a loopback address.
  return interfaces_named(own, Words{first_outward_interface(own).name}, prefer_ipv6);
}

/// Loopback has but one way to go.
int paths_on_a_plane(const NetworkSettings& settings, std::span<const Interface> interfaces,
                     int neighbours) {
  const int wanted =
      interfaces[0].address.is_loopback()
          ? 2
          : transport::mrc::sockets::paths_per_plane(static_cast<int>(interfaces.size()));
  if (settings.first_port == 0) return wanted;
  // Leave room for other ranks, and for a few more communicators.
  return std::clamp((settings.last_port - settings.first_port + 1) / (4 * neighbours), 1, wanted);
}

std::uint32_t random_word() {
  return static_cast<std::uint32_t>(
      std::stoul(bootstrap::random_secret().substr(0, 8), nullptr, 16));
}

Card own_card(std::span<const Plane> planes, const std::optional<Keyring>& keyring) {
  // The lowest queue pairs are reserved, and all must fit in 24 bits.
  Card card{.keys = {0x100 + random_word() % 0xf00000, random_word(),
                     static_cast<std::uint16_t>(random_word())},
            .receive_buffer = planes[0].receive_buffer(),
            .public_key = keyring ? keyring->public_key() : ""};
  for (const Plane& plane : planes)
    card.planes.push_back({plane.interface().address, plane.mtu(), plane.ports()});
  return card;
}

Peer read_peer(int rank, const Words& words) {
  const std::optional<Card> card = Card::read(words.at(0));
  if (!card)
    throw Failure(SENNIT_SYSTEM_ERROR, fmt::format("rank {} gave a malformed address", rank));
  Peer peer;
  peer.keys = card->keys;
  peer.receive_buffer = card->receive_buffer;
  peer.public_key = card->public_key;
  for (const Card::Port& port : card->planes) peer.routes.push_back({port});
  return peer;
}

void require_same_encryption(const Peer& first, int rank, const Peer& other) {
  if (first.public_key.empty() == other.public_key.empty()) return;
  const auto state = [](const Peer& peer) { return peer.public_key.empty() ? "off" : "on"; };
  throw Failure(SENNIT_MISMATCH,
                fmt::format("mismatch: ranks disagree on SENNIT_ENCRYPTION: rank 0 has it {}, but "
                            "rank {} has it {}",
                            state(first), rank, state(other)));
}

void require_same_planes(const Peer& first, int rank, const Peer& other) {
  const auto families = [](const Peer& peer) {
    std::string text;
    for (const Route& route : peer.routes) text += route.address.ipv6 ? " IPv6" : " IPv4";
    return fmt::format("{} ({})", format_count(std::ssize(peer.routes), "plane"), trim(text));
  };
  if (families(first) == families(other)) return;
  throw Failure(SENNIT_MISMATCH,
                fmt::format("mismatch: ranks disagree on SENNIT_INTERFACES: rank 0 has {}, but "
                            "rank {} has {}",
                            families(first), rank, families(other)));
}

/// `shift` is the same from both ends, so that an answer comes back by the way that was tested.
void lay_paths(const Plane& plane, const std::optional<FabricMap>& map, std::uint64_t shift,
               Route& route) {
  const IpAddress& own = plane.interface().address;
  const std::vector<IpAddress> ways =
      map && own != route.address ? map->paths(own, route.address) : std::vector{route.address};
  for (std::size_t path = 0; path < plane.ports().size(); ++path)
    route.paths.push_back({ways[(shift % ways.size() + path) % ways.size()]});
}

std::vector<Peer> read_peers(std::span<const Words> infos, int rank, std::span<const Plane> planes,
                             const std::optional<FabricMap>& map) {
  std::vector<Peer> peers;
  for (int other = 0; other < std::ssize(infos); ++other) {
    peers.push_back(read_peer(other, infos[other]));
    require_same_encryption(peers[0], other, peers[other]);
    require_same_planes(peers[0], other, peers[other]);
  }
  for (int other = 0; other < std::ssize(infos); ++other) {
    Peer& peer = peers[other];
    peer.config = transport::mrc::sockets_profile(
        {.planes = static_cast<int>(planes.size()),
         .paths = static_cast<int>(planes.size() * planes[0].ports().size())});
    const std::uint64_t shift = hash_of(std::min(rank, other), std::max(rank, other));
    for (std::size_t plane = 0; plane < planes.size(); ++plane)
      lay_paths(planes[plane], map, shift, peer.routes[plane]);
  }
  return peers;
}

}  // namespace

std::unique_ptr<Endpoint> join(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                               int neighbours) {
  const NetworkSettings& network = settings.network;
  std::vector<Interface> own;
  std::optional<FabricMap> map;
  const std::vector<Words> subnets = gather_outcomes(rendezvous, settings.rank, [&] {
    own = list_interfaces();
    if (!network.fabric_map.empty()) map = FabricMap::read(network.fabric_map);
    Words words;
    for (const Interface& each : own) words.push_back(each.subnet);
    return words;
  });

  std::optional<Keyring> keyring;
  if (network.encrypts) keyring.emplace(settings.token);
  std::vector<Plane> planes;
  const std::vector<Words> infos = gather_outcomes(rendezvous, settings.rank, [&] {
    const std::vector<Interface> chosen =
        choose_interfaces(settings, own, subnets, neighbours == settings.size, map);
    for (const Interface& each : chosen)
      planes.emplace_back(
          each, paths_on_a_plane(network, chosen, std::max(neighbours, settings.port_sharers)),
          network);
    return Words{own_card(planes, keyring).write()};
  });

  std::unique_ptr<Endpoint> endpoint;
  gather_outcomes(rendezvous, settings.rank, [&] {
    std::vector<Peer> peers = read_peers(infos, settings.rank, planes, map);
    endpoint = std::make_unique<Endpoint>(settings.rank, std::move(planes), std::move(peers),
                                          std::move(keyring), settings.timeout);
    endpoint->discover_paths();
    return Words{};
  });
  return endpoint;
}

}  // namespace sennit::comm::udp
