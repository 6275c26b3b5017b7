#include "comm/udp/join.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/bootstrap/secrets.h"
#include "comm/udp/card_spread.h"
#include "comm/udp/network.h"
#include "comm/udp/plane_chooser.h"
#include "core/quantity.h"

namespace sennit::comm::udp {
namespace {

using bootstrap::pack;
using bootstrap::random_word;
using bootstrap::Rendezvous;
using bootstrap::unpack;
using Words = std::vector<std::string>;

/// A rank that joins no group cannot tell how many will send to it at once.
constexpr int kSendersToAStranger = 64;

/// Loopback has but one way to go.
int paths_on_a_plane(const NetworkSettings& settings, std::span<const Interface> interfaces,
                     int neighbours) {
  const int of_all_lanes =
      transport::mrc::sockets::paths_per_plane(static_cast<int>(interfaces.size()));
  const int wanted =
      interfaces[0].address.is_loopback() ? 2 : std::max(of_all_lanes / settings.threads, 8);
  if (settings.first_port == 0) return wanted;
  // Leave room for other ranks, and for a few communicators with other settings.
  return std::clamp(
      (settings.last_port - settings.first_port + 1) / (4 * neighbours * settings.threads), 1,
      wanted);
}

/// A rank's lanes, from when they have sockets until they know how many paths to use.
class OpenLanes {
 public:
  /// `senders` may all send at once, and their eager messages must then fit in a receive buffer.
  OpenLanes(const Settings& settings, const Directory& common, const std::vector<Interface>& chosen,
            const std::string& job, int neighbours, int senders)
      : timeout_(settings.timeout) {
    const NetworkSettings& network = settings.network;
    const int paths =
        paths_on_a_plane(network, chosen, std::max(neighbours, settings.port_sharers));
    for (int lane = 0; lane < network.threads; ++lane) {
      Hub::Lease& lease = *leases_.emplace_back(
          Hub::lease(chosen, paths, network, job, lane, 2 * common.queue_pairs()));
      Directory& directory = *directories_.emplace_back(std::make_shared<Directory>(common));
      directory.lane = lane;
      // The first lane's lines say it for all.
      if (lane > 0) directory.log.level = LogLevel::kOff;
      if (network.encrypts) directory.keyring.emplace(settings.token);
      const Bytes buffer = lease.hub().planes()[0].receive_buffer();
      directory.own = {
          .keys = {lease.first_qp(), random_word(), static_cast<std::uint16_t>(random_word())},
          .receive_buffer = buffer,
          .eager_limit = std::clamp(buffer / senders, 1_KiB, kLongestEager),
          .identity = lease.identity(),
          .public_key = directory.keyring ? directory.keyring->public_key() : ""};
      for (const SocketPlane& plane : lease.hub().planes())
        directory.own.planes.push_back({plane.interface().address, plane.mtu(), plane.ports()});
    }
  }

  [[nodiscard]] CardTable::Entry entry(int host) const {
    CardTable::Entry entry{host};
    for (const std::shared_ptr<Directory>& each : directories_) entry.cards.push_back(each->own);
    return entry;
  }

  [[nodiscard]] std::unique_ptr<Network> start(int paths) const {
    std::vector<std::unique_ptr<Endpoint>> lanes;
    for (std::size_t lane = 0; lane < leases_.size(); ++lane) {
      directories_[lane]->paths = paths;
      lanes.push_back(std::make_unique<Endpoint>(leases_[lane], directories_[lane], timeout_));
    }
    return std::make_unique<Network>(std::move(lanes));
  }

 private:
  std::chrono::milliseconds timeout_;
  std::vector<std::shared_ptr<Hub::Lease>> leases_;
  std::vector<std::shared_ptr<Directory>> directories_;
};

Directory common_directory(const Settings& settings, int rank, int size) {
  Directory directory{.rank = rank, .size = size, .log = {settings.rank, settings.log_level}};
  if (!settings.network.fabric_map.empty())
    directory.map = FabricMap::read(settings.network.fabric_map);
  return directory;
}

/// Rank 0's offer ends with a name for the job.
Rendezvous::Answers agree_on_planes(const Words& packed) {
  std::vector<PlaneChooser::Offer> offers;
  offers.reserve(packed.size());
  for (const std::string& each : packed) offers.push_back(unpack(each));
  const std::string job = offers[0].at(offers[0].size() - 1);
  offers[0].pop_back();
  Words words = PlaneChooser::combine(offers);
  words.push_back(job);
  return [answer = pack(words)](int) { return answer; };
}

/// The first two rounds.
std::pair<std::unique_ptr<Network>, CardSpread::Share> trade_cards(const Settings& settings,
                                                                   Rendezvous& rendezvous,
                                                                   Place place,
                                                                   const CardSpread& spread) {
  Directory common;
  std::optional<PlaneChooser> chooser;
  Words consensus = unpack(rendezvous.confer(
      settings.rank,
      [&] {
        common = common_directory(settings, settings.rank, settings.size);
        Words words = chooser.emplace(settings, common.map).offer();
        if (settings.rank == 0) words.push_back(bootstrap::random_secret());
        return pack(words);
      },
      agree_on_planes));
  const std::string job = consensus.at(consensus.size() - 1);
  consensus.pop_back();

  std::optional<OpenLanes> lanes;
  const std::string answer = rendezvous.confer(
      settings.rank,
      [&] {
        lanes.emplace(settings, common, chooser->choose(consensus), job, place.neighbours,
                      settings.size - 1);
        return lanes->entry(place.host).write();
      },
      [&](Words entries) { return spread.deal(std::move(entries)); });
  CardSpread::Share share = spread.read(settings.rank, answer);
  std::unique_ptr<Network> network = lanes->start(share.paths);
  return {std::move(network), std::move(share)};
}

template <class Work>
void on_each_lane(Network& network, const Work& work) {
  for (int lane = 0; lane < network.lanes(); ++lane) network.lane(lane).locked(work);
}

std::shared_ptr<const CardTable> adopt_table(Network& network, std::string bytes) {
  auto table =
      std::make_shared<const CardTable>(std::move(bytes), network.lane(0).directory().size);
  on_each_lane(network, [&](Session& session) { session.roster().set_table(table); });
  return table;
}

/// A map that lacks a way is refused now, and not when the two ranks first talk.
void check_map(const Directory& directory, const CardTable& table) {
  for (int rank = 0; directory.map && rank < directory.size; ++rank) {
    const Card card = table.card(rank, 0);
    for (std::size_t plane = 0; plane < directory.own.planes.size(); ++plane) {
      const IpAddress& address = directory.own.planes[plane].address;
      if (address != card.planes.at(plane).address)
        static_cast<void>(directory.map->paths(address, card.planes[plane].address));
    }
  }
}

void log_planes(Network& network) {
  const Directory& directory = network.lane(0).directory();
  const std::deque<SocketPlane>& planes = network.lane(0).hub().planes();
  for (const Plane& plane : planes) {
    directory.log.info(fmt::format("uses {} at {}, with {} and encryption {}",
                                   plane.interface().name, plane.interface().address.to_string(),
                                   format_count(directory.paths * network.lanes(), "path"),
                                   directory.keyring ? "on" : "off"));
  }
  // One line for a job is enough, and its hosts are mostly alike.
  static std::atomic<bool> has_advised = false;
  const Bytes buffer = directory.own.receive_buffer;
  if (buffer >= kAmpleBuffer || directory.log.rank != 0 ||
      planes[0].interface().address.is_loopback() || has_advised.exchange(true))
    return;
  directory.log.warn(describe_small_buffer(buffer));
}

/// Connects to this rank's contacts, takes the table from its parent and passes it on.
std::shared_ptr<const CardTable> spread_table(const Settings& settings, Network& network,
                                              const CardSpread& spread, CardSpread::Share share) {
  Endpoint& endpoint = network.lane(0);
  std::shared_ptr<const CardTable> table;
  const auto adopt = [&] {
    table = adopt_table(network, std::move(share.table));
    check_map(endpoint.directory(), *table);
  };
  const std::optional<int> parent = spread.parent(settings.rank);
  if (!parent) adopt();
  endpoint.locked([&](Session& session) {
    for (const auto& [rank, card] : share.contacts) session.roster().introduce(rank, card);
  });
  log_planes(network);
  const std::vector<int> contacts = spread.contacts(settings.rank);
  // It ends a little early, so that the others are still there to hear the cause.
  endpoint.connect(contacts, settings.timeout - settings.timeout / 8);
  for (const int peer : contacts) endpoint.require_planes(peer);

  net::Request request;
  if (parent) {
    share.table.resize(share.table_size);
    network.irecv({*parent}, std::as_writable_bytes(std::span(share.table)), {}, request, {});
    network.wait(request);
    adopt();
  }
  for (const int child : spread.children(settings.rank))
    network.isend({child}, std::as_bytes(std::span(table->bytes())), {}, request);
  if (!request.is_done()) network.wait(request);
  return table;
}

}  // namespace

std::unique_ptr<Network> open_network(const Settings& settings, Rendezvous& rendezvous,
                                      Place place) {
  auto [network, share] = trade_cards(settings, rendezvous, place, {settings.size, settings.size});
  adopt_table(*network, std::move(share.table));
  return std::move(network);
}

Joined join(const Settings& settings, Rendezvous& rendezvous, Place place) {
  const CardSpread spread{settings.size,
                          rendezvous.has_centre() ? settings.network.seeds : settings.size};
  auto traded = trade_cards(settings, rendezvous, place, spread);
  Network& network = *traded.first;
  std::vector<std::vector<int>> hosts;
  const std::string refused = "refused";
  const std::string verdict = rendezvous.confer(
      settings.rank,
      [&] {
        try {
          hosts = spread_table(settings, network, spread, std::move(traded.second))->hosts();
        } catch (const std::exception& error) {
          // Ranks that wait for the table would otherwise wait out the timeout.
          if (spread.seeds < spread.ranks) network.fail({SENNIT_PEER_LOST, error.what()});
          throw;
        }
        const bool was_refused =
            network.lane(0).locked([](Session& session) { return session.was_refused; });
        return was_refused ? refused : "";
      },
      [&](const Words& all) {
        return
            [answer = std::ranges::count(all, refused) > 0 ? refused : ""](int) { return answer; };
      });
  on_each_lane(network, [&](Session& session) { session.expects_refusals = verdict == refused; });
  return {std::move(traded.first), std::move(hosts)};
}

std::unique_ptr<net::Net> open_alone(const Settings& settings) {
  Directory common = common_directory(settings, 0, kMaxRanks);
  common.token_of_strangers = settings.token;
  const PlaneChooser chooser(settings, common.map);
  const OpenLanes lanes(settings, common, chooser.choose_alone(), bootstrap::random_secret(), 1,
                        kSendersToAStranger);
  std::unique_ptr<Network> network =
      lanes.start(static_cast<int>(lanes.entry(0).cards[0].planes[0].ports.size()));
  log_planes(*network);
  return network;
}

}  // namespace sennit::comm::udp
