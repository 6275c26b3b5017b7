#include "comm/udp/session.h"

#include <algorithm>

#include <fmt/core.h>

namespace sennit::comm::udp {
namespace {

constexpr Duration kLongestLife = std::chrono::days(52);

}  // namespace

Duration within_life(std::chrono::milliseconds timeout) {
  return std::min(timeout, std::chrono::floor<std::chrono::milliseconds>(kLongestLife));
}

Session::Session(std::shared_ptr<const Directory> directory, std::vector<Plane*> planes, Time now,
                 std::chrono::milliseconds timeout, const std::string& context)
    : roster_(std::move(directory), std::move(planes), context),
      driver_(roster_, now),
      messenger_(driver_),
      introducer_(driver_),
      discovery_(driver_, messenger_),
      liveness_(driver_, messenger_, discovery_, within_life(timeout)) {}

void Session::set_timeout(std::chrono::milliseconds timeout) {
  liveness_.set_timeout(within_life(timeout));
}

sennit_path Session::path(int peer, Entropy entropy) const {
  const Plane& plane = roster_.plane(entropy.plane());
  sennit_path path{.struct_size = sizeof path,
                   .peer = peer,
                   .plane = entropy.plane(),
                   .source_port = plane.ports()[entropy.path()],
                   .state = SENNIT_PATH_GOOD};
  plane.interface().name.copy(path.interface_name, sizeof path.interface_name - 1);
  const Peer* other = roster_.find(peer);
  if (other == nullptr || !other->is_ready()) return path;

  const PathRecord& record = other->routes[entropy.plane()].paths[entropy.path()];
  if (other->connection != nullptr ? other->connection->sender().paths().is_retired(entropy)
                                   : !record.is_proved)
    path.state = SENNIT_PATH_RETIRED;
  if (!liveness_.is_usable(*other, entropy.plane())) path.state = SENNIT_PATH_DOWN;
  path.packet_payload = static_cast<std::uint64_t>(other->config.sizes.payload);
  path.bytes_sent = record.bytes_sent;
  path.bytes_received = record.bytes_received;
  path.losses = record.losses;
  path.round_trip_s = to_seconds(record.round_trip);
  return path;
}

void Session::fail_with_current_exception() {
  try {
    throw;
  } catch (const Failure& failure) {
    messenger_.fail(failure);
  } catch (const std::exception& error) {
    messenger_.fail(
        {SENNIT_SYSTEM_ERROR, fmt::format("rank {}: {}", roster_.rank(), error.what())});
  }
}

void Session::handle_arrival(Time now, int plane, const Arrival& arrival) {
  driver_.set_time(now);
  failing_on_error([&] {
    has_marker(arrival.bytes, Marker::kIntroduction)
        ? introducer_.handle_datagram(plane, arrival)
        : driver_.handle_arrival(plane, arrival, messenger_);
  });
}

void Session::handle_refusal(int plane, const SocketAddress& place) {
  for (const int peer : roster_.contacted()) {
    Peer& other = roster_.peer(peer);
    const Route& route = other.routes[plane];
    if (route.address != place.ip() || route.ports[0] != place.port()) continue;
    was_refused = true;
    // On a plane that does not work anyway, it is more likely a firewall that speaks.
    other.refused |=
        !has_plane(other.unreachable, plane) && (other.was_ever_heard || !expects_refusals);
  }
}

void Session::handle_closure(const Ticket& identity) {
  for (const int peer : roster_.contacted())
    roster_.peer(peer).refused |= roster_.peer(peer).identity == identity;
}

void Session::run_timers(Instant until) {
  if (driver_.next_timeout() <= until) driver_.handle_timeout(messenger_);
  if (liveness_.next_look() > until) return;
  liveness_.look(driver_.now());
  if (until.time_since_epoch() > kLongestLife)
    throw std::runtime_error("a communicator between hosts lasts 52 days; make a new one");
  if (failure_hooks.throw_if_failed) failure_hooks.throw_if_failed();
}

bool Session::advance(Time now, Time timers_until) {
  driver_.set_time(now);
  bool sent = true;
  failing_on_error([&] {
    if (timers_until != Time()) run_timers(driver_.instant_of(timers_until));
    if (!messenger_.failure()) introducer_.advance(timeout());
    discovery_.advance();
    messenger_.flush();
    sent = driver_.transmit(messenger_);
    messenger_.complete_sent();
  });
  if (messenger_.failure() && failure_hooks.on_failure)
    std::exchange(failure_hooks, {}).on_failure(*messenger_.failure());
  if (after_turn) after_turn();
  return sent;
}

Session::Time Session::next_timeout() const {
  return driver_.time_of(std::min({std::max(driver_.next_timeout(), Instant()),
                                   liveness_.next_look(), discovery_.next_round(),
                                   messenger_.failure() ? kNever : introducer_.next_round()}));
}

}  // namespace sennit::comm::udp
