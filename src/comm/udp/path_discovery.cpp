#include "comm/udp/path_discovery.h"

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>

#include "comm/failure.h"
#include "transport/mrc/profiles.h"

namespace sennit::comm::udp {
namespace {

namespace mrc = transport::mrc;

/// MTUs to try below the interfaces' own. IPv6 requires the last of every link.
constexpr std::array kUsualMtus = {9000, 4200, 1500, 1400, 1280};
constexpr std::uint16_t kTinyProbe = 8;
constexpr std::uint16_t kMinPayload = 256;
constexpr Bytes kMaxPayload = 63_KiB;

/// A plane that misses this many rounds, in each of which the peer answered, is given up on.
constexpr int kMaxMissedRounds = 12;

std::uint16_t payload_within(Bytes mtu, const Route& route, Bytes framing) {
  const Bytes headers = (route.address.ipv6 ? 40 : 20) + 8 + framing;
  return static_cast<std::uint16_t>(std::clamp<Bytes>(mtu - headers, kTinyProbe, kMaxPayload) / 8 *
                                    8);
}

bool works(const Route& route) { return route.largest_probe >= kMinPayload; }

}  // namespace

void log_plane(const Driver& driver, int plane, std::string_view news) {
  std::fputs(fmt::format("sennit: rank {}: plane {} ({}) {}\n", driver.rank(), plane,
                         driver.planes()[plane].interface().name, news)
                 .c_str(),
             stderr);
}

PathDiscovery::PathDiscovery(Driver& driver)
    : driver_(driver), rounds_answered_(driver.peers().size()) {
  for (const Plane& plane : driver.planes()) mtus_.push_back(plane.mtu());
}

std::uint16_t PathDiscovery::largest_payload(int peer, int plane) const {
  const Peer& other = driver_.peers()[peer];
  const Route& route = other.routes[plane];
  return payload_within(std::min<Bytes>({mtus_[plane], route.mtu, other.receive_buffer / 4}), route,
                        driver_.framing());
}

bool PathDiscovery::has_answered_in_full(int peer) const {
  for (int plane = 0; peer != driver_.rank() && plane < std::ssize(mtus_); ++plane) {
    if (driver_.peers()[peer].routes[plane].largest_probe < largest_payload(peer, plane))
      return false;
  }
  return true;
}

bool PathDiscovery::is_settled(int peer) const {
  return has_answered_in_full(peer) || rounds_answered_[peer] >= kMaxMissedRounds;
}

void PathDiscovery::probe() {
  for (int peer = 0; peer < std::ssize(rounds_answered_); ++peer) {
    for (int plane = 0; !is_settled(peer) && plane < std::ssize(mtus_); ++plane) {
      const Route& route = driver_.peers()[peer].routes[plane];
      const Entropy path(plane, round_ % static_cast<std::uint32_t>(route.paths.size()));
      const std::uint16_t largest = largest_payload(peer, plane);
      if (route.largest_probe < largest) driver_.probe(peer, path, largest);
      if (round_ == 0) continue;
      driver_.probe(peer, path, kTinyProbe);
      for (const int mtu : kUsualMtus) {
        const std::uint16_t payload = payload_within(mtu, route, driver_.framing());
        if (payload > route.largest_probe && payload < largest) driver_.probe(peer, path, payload);
      }
    }
  }
}

bool PathDiscovery::all_answered() const {
  for (int peer = 0; peer < std::ssize(rounds_answered_); ++peer) {
    if (!is_settled(peer)) return false;
  }
  return true;
}

bool PathDiscovery::end_round() {
  ++round_;
  for (int peer = 0; peer < std::ssize(rounds_answered_); ++peer) {
    bool answered = false;
    for (Route& route : driver_.peers()[peer].routes)
      answered |= std::exchange(route.answered, false);
    rounds_answered_[peer] += answered ? 1 : 0;
  }
  return all_answered();
}

std::string PathDiscovery::likely_cause(int peer, int plane) const {
  const Route& route = driver_.peers()[peer].routes[plane];
  const std::string destination = route.paths[0].destination.to_string();
  if (!driver_.planes()[plane].is_up()) return "its link is down";
  if (route.largest_probe > 0)
    return fmt::format("only tiny packets reach {}; check the path's MTU", destination);
  if (!source_towards(route.paths[0].destination))
    return fmt::format("there is no route to {}", destination);
  return fmt::format("UDP port {} of {} does not answer; check for a firewall or a dead link",
                     route.ports[0], destination);
}

void PathDiscovery::conclude() {
  PlaneMask named = 0;
  for (int peer = 0; peer < std::ssize(rounds_answered_); ++peer) {
    if (peer == driver_.rank()) continue;
    Peer& other = driver_.peers()[peer];
    if (std::ranges::none_of(other.routes, works)) {
      throw Failure(
          SENNIT_PEER_LOST,
          fmt::format("rank {} cannot reach rank {} on any plane; on {}, {}", driver_.rank(), peer,
                      driver_.planes()[0].interface().name, likely_cause(peer, 0)));
    }
    configure(peer);
    for (int plane = 0; plane < std::ssize(mtus_); ++plane) {
      const Route& route = other.routes[plane];
      if (!works(route)) other.unreachable |= plane_bit(plane);
      if (route.largest_probe == largest_payload(peer, plane) || has_plane(named, plane)) continue;
      named |= plane_bit(plane);
      log_plane(driver_, plane,
                works(route)
                    ? fmt::format("has a smaller MTU on the way to rank {} than at its ends; "
                                  "packets will carry {} bytes",
                                  peer, other.config.sizes.payload)
                    : fmt::format("does not reach rank {}: {}", peer, likely_cause(peer, plane)));
    }
  }
}

void PathDiscovery::configure(int peer) {
  Peer& other = driver_.peers()[peer];
  Bytes payload = kMaxPayload;
  for (const Route& route : other.routes) {
    if (works(route)) payload = std::min<Bytes>(payload, route.largest_probe);
  }
  other.config = mrc::sockets_profile({.sizes = mrc::sockets::sizes(payload),
                                       .planes = other.config.planes,
                                       .paths = other.config.paths,
                                       .receive_buffer = other.receive_buffer});
  other.config.burst = static_cast<int>(
      std::min<Bytes>(other.config.burst, Bytes{Burst::kMaxBytes} / (payload + driver_.framing())));
  other.config.observer = &other;
  other.is_discovered = true;
}

}  // namespace sennit::comm::udp
