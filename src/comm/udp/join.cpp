#include "comm/udp/join.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/bootstrap/secrets.h"
#include "comm/udp/endpoint.h"
#include "comm/udp/plane_chooser.h"
#include "core/error.h"
#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

using bootstrap::pack;
using bootstrap::random_word;
using bootstrap::unpack;
using Words = std::vector<std::string>;

/// Gathers what `step` returns on every rank, or throws one rank's error on all of them: the first
/// that names a setting, or else the first.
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
  std::optional<Failure> first;
  for (const std::string& packed : rendezvous.all_gather(pack(own))) {
    const Words outcome = unpack(packed);
    const auto status = static_cast<sennit_status>(std::stoi(outcome.at(0)));
    if (status == SENNIT_INVALID_ARGUMENT) throw InputError(outcome.at(1));
    if (status != SENNIT_SUCCESS && !first) first.emplace(status, outcome.at(1));
    all.push_back(unpack(outcome.at(1)));
  }
  if (first) throw Failure(*first);
  return all;
}

/// Loopback has but one way to go.
int paths_on_a_plane(const NetworkSettings& settings, std::span<const Interface> interfaces,
                     int neighbours) {
  const int wanted =
      interfaces[0].address.is_loopback()
          ? 2
          : transport::mrc::sockets::paths_per_plane(static_cast<int>(interfaces.size()));
  if (settings.first_port == 0) return wanted;
  // Leave room for other ranks, and for a few communicators with other settings.
  return std::clamp((settings.last_port - settings.first_port + 1) / (4 * neighbours), 1, wanted);
}

Card own_card(const Hub::Lease& lease, const std::optional<Keyring>& keyring) {
  const std::span<const Plane> planes = lease.hub().planes();
  Card card{.keys = {lease.first_qp(), random_word(), static_cast<std::uint16_t>(random_word())},
            .receive_buffer = planes[0].receive_buffer(),
            .public_key = keyring ? keyring->public_key() : ""};
  for (const Plane& plane : planes)
    card.planes.push_back({plane.interface().address, plane.mtu(), plane.ports()});
  return card;
}

void require_agreement(const Card& first, int rank, const Card& other) {
  const auto require_same = [&](std::string_view variable, const auto& describe) {
    if (describe(first) == describe(other)) return;
    throw Failure(SENNIT_MISMATCH,
                  fmt::format("mismatch: ranks disagree on {}: rank 0 has {}, but rank {} has {}",
                              variable, describe(first), rank, describe(other)));
  };
  require_same("SENNIT_ENCRYPTION", [](const Card& card) {
    return std::string(card.public_key.empty() ? "it off" : "it on");
  });
  require_same("SENNIT_INTERFACES", [](const Card& card) {
    std::string text;
    for (const Card::Port& plane : card.planes) text += plane.address.ipv6 ? " IPv6" : " IPv4";
    return fmt::format("{} ({})", format_count(std::ssize(card.planes), "plane"), trim(text));
  });
}

void read_cards(std::span<const Words> all, Directory& directory) {
  directory.paths = INT32_MAX;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    const std::optional<Card> card = Card::read(all[rank].at(0));
    if (!card)
      throw Failure(SENNIT_SYSTEM_ERROR, fmt::format("rank {} gave a malformed address", rank));
    directory.cards.push_back(*card);
    require_agreement(directory.cards[0], rank, *card);
    for (const Card::Port& plane : card->planes)
      directory.paths = std::min(directory.paths, static_cast<int>(plane.ports.size()));
  }
}

/// A map that lacks a way is refused now, and not when the two ranks first talk.
void check_map(const Directory& directory) {
  const Card& own = directory.cards[directory.rank];
  for (const Card& card : directory.cards) {
    for (std::size_t plane = 0; directory.map && plane < own.planes.size(); ++plane) {
      const IpAddress& address = own.planes[plane].address;
      if (address != card.planes[plane].address)
        static_cast<void>(directory.map->paths(address, card.planes[plane].address));
    }
  }
}

void log_planes(const Log& log, std::span<const Plane> planes, bool encrypts) {
  for (const Plane& plane : planes) {
    log.info(fmt::format("uses {} at {}, with {} and encryption {}", plane.interface().name,
                         plane.interface().address.to_string(),
                         format_count(std::ssize(plane.ports()), "path"), encrypts ? "on" : "off"));
  }
  // One line for a job is enough, and its hosts are mostly alike.
  static std::atomic<bool> has_advised = false;
  const Bytes buffer = planes[0].receive_buffer();
  if (buffer >= kAmpleBuffer || log.rank != 0 || planes[0].interface().address.is_loopback() ||
      has_advised.exchange(true))
    return;
  log.warn(describe_small_buffer(buffer));
}

}  // namespace

std::unique_ptr<Endpoint> open_endpoint(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                                        int neighbours) {
  const NetworkSettings& network = settings.network;
  const auto directory = std::make_shared<Directory>();
  directory->rank = settings.rank;
  directory->log = {settings.rank, settings.log_level};
  std::optional<PlaneChooser> chooser;
  std::vector<Words> offers = gather_outcomes(rendezvous, settings.rank, [&] {
    if (!network.fabric_map.empty()) directory->map = FabricMap::read(network.fabric_map);
    Words words = chooser.emplace(settings, directory->map).offer();
    words.push_back(settings.rank == 0 ? bootstrap::random_secret() : "");
    return words;
  });
  const std::string job = offers[0].at(offers[0].size() - 1);
  for (Words& offer : offers) offer.resize(std::max<std::size_t>(offer.size(), 1) - 1);

  std::shared_ptr<Hub::Lease> lease;
  const std::vector<Words> cards = gather_outcomes(rendezvous, settings.rank, [&] {
    const std::vector<Interface> chosen = chooser->choose(offers);
    lease = Hub::lease(
        chosen, paths_on_a_plane(network, chosen, std::max(neighbours, settings.port_sharers)),
        network, job, 2 * settings.size * kQueuePairs);
    if (network.encrypts) directory->keyring.emplace(settings.token);
    return Words{own_card(*lease, directory->keyring).write()};
  });
  read_cards(cards, *directory);
  return std::make_unique<Endpoint>(lease, directory, settings.timeout);
}

std::unique_ptr<Endpoint> join(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                               int neighbours) {
  std::unique_ptr<Endpoint> endpoint = open_endpoint(settings, rendezvous, neighbours);
  const Words refused = {"refused"};
  const std::vector<Words> outcomes = gather_outcomes(rendezvous, settings.rank, [&] {
    check_map(endpoint->directory());
    log_planes(endpoint->directory().log, endpoint->planes(), settings.network.encrypts);
    const std::array ring = {(settings.rank + 1) % settings.size,
                             (settings.rank + settings.size - 1) % settings.size};
    // It ends a little early, so that the others are still there to hear the cause.
    endpoint->connect(ring, settings.timeout - settings.timeout / 8);
    for (const int peer : ring) endpoint->require_planes(peer);
    return endpoint->was_refused() ? refused : Words{};
  });
  if (std::ranges::find(outcomes, refused) != outcomes.end()) endpoint->expect_refusals();
  return endpoint;
}

}  // namespace sennit::comm::udp
