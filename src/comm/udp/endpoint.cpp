#include "comm/udp/endpoint.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::comm::udp {
namespace {

/// How often a wait makes way for its caller's callback.
constexpr Duration kLongWait = 50ms;
/// How long a rank that is leaving waits to hear that its last word arrived.
constexpr Duration kLinger = 1s;
/// By now a peer that is starting too has got past any firewall that rejects.
constexpr Duration kRefusalsAtStart = 5s;
/// The transport counts picoseconds, and can tell none from kNever on.
constexpr Duration kLongestLife = std::chrono::days(52);

Duration within_life(std::chrono::milliseconds timeout) {
  return std::min(timeout, std::chrono::floor<std::chrono::milliseconds>(kLongestLife));
}

}  // namespace

Endpoint::Endpoint(std::shared_ptr<Hub::Lease> lease, std::shared_ptr<const Directory> directory,
                   std::chrono::milliseconds timeout, const std::string& context)
    : lease_(std::move(lease)),
      directory_(std::move(directory)),
      hub_(lease_->hub()),
      roster_(directory_, hub_.planes(), context),
      driver_(roster_),
      messenger_(driver_),
      discovery_(driver_, messenger_),
      liveness_(driver_, messenger_, discovery_, within_life(timeout)) {
  const Lock lock = hub_.acquire();
  strays_before_ = hub_.strays();
  hub_.attach(*this, roster_.own_keys().first_qp, directory_->queue_pairs());
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out, or OpenSSL fails.
Endpoint::~Endpoint() {
  Lock lock = hub_.acquire();
  close_gracefully(lock);
  hub_.detach(*this);
}

void Endpoint::close_gracefully(Lock& lock) {
  const auto any_peer = [&](const auto& test) {
    return std::ranges::any_of(roster_.contacted(), test);
  };
  hub_.drive_until(lock,
                   [&] { return !any_peer([&](int peer) { return messenger_.awaits(peer); }); });
  // A failure on this host must reach the others, or they would only hear that this rank left.
  if (failure_hooks_.throw_if_failed) failing_on_error(failure_hooks_.throw_if_failed);
  failure_hooks_ = {};
  messenger_.say_goodbye();
  hub_.wake(*this);
  const Instant start = driver_.now();
  hub_.drive_until(lock, [&] {
    const Duration waited = driver_.now() - start;
    return !any_peer([&](int peer) {
      return messenger_.has_unacked_close(peer) && !roster_.peer(peer).refused &&
             waited < (messenger_.has_unacked_label(peer) ? liveness_.timeout() : kLinger);
    });
  });
}

std::unique_ptr<Endpoint> Endpoint::make_spare(const std::string& context) {
  Lock lock = hub_.acquire();
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(liveness_.timeout());
  const bool expects_refusals = expects_refusals_;
  lock.unlock();
  auto spare = std::make_unique<Endpoint>(lease_, directory_, timeout, context);
  if (expects_refusals) spare->expect_refusals();
  return spare;
}

void Endpoint::connect(std::span<const int> peers, std::chrono::milliseconds limit) {
  Lock lock = hub_.acquire();
  for (const int peer : peers) roster_.contact(peer);
  hub_.wake(*this);
  const Instant start = driver_.now();
  hub_.drive_until(lock, [&] {
    const Duration waited = driver_.now() - start;
    return waited > within_life(limit) || std::ranges::all_of(peers, [&](int peer) {
             const Peer& other = roster_.peer(peer);
             const bool is_hopeless =
                 other.refused || std::ranges::all_of(other.routes, [](const Route& route) {
                   return route.translated.has_value();
                 });
             return other.stage != Peer::Stage::kProbing ||
                    (is_hopeless && waited > kRefusalsAtStart);
           });
  });
}

std::vector<PlaneReport> Endpoint::report(int peer) {
  const Lock lock = hub_.acquire();
  std::vector<PlaneReport> reports(roster_.plane_count());
  for (int plane = 0; plane < roster_.plane_count(); ++plane)
    reports[plane] = discovery_.report(peer, plane);
  return reports;
}

void Endpoint::require_planes(int peer) {
  for (const PlaneReport& each : report(peer)) {
    if (!each.shared_link.empty()) throw InputError(each.shared_link);
  }
  const Lock lock = hub_.acquire();
  const Peer& other = roster_.peer(peer);
  if (other.is_ready()) return;
  // The rank that sees NAT knows more than the one behind it, and bad input is reported first.
  if (other.routes[0].translated) throw InputError(discovery_.describe_silence(peer));
  throw Failure(SENNIT_PEER_LOST, discovery_.describe_silence(peer));
}

bool Endpoint::was_refused() {
  const Lock lock = hub_.acquire();
  return was_refused_;
}

void Endpoint::expect_refusals() {
  const Lock lock = hub_.acquire();
  expects_refusals_ = true;
}

void Endpoint::rest_planes(int peer, PlaneMask planes) {
  const Lock lock = hub_.acquire();
  roster_.peer(peer).rested = planes;
  roster_.peer(peer).steer();
}

bool Endpoint::has_offloads(int plane) {
  const Lock lock = hub_.acquire();
  return roster_.planes()[plane].segments();
}

void Endpoint::set_failure_hooks(FailureHooks hooks) {
  const Lock lock = hub_.acquire();
  failure_hooks_ = std::move(hooks);
}

void Endpoint::set_timeout(std::chrono::milliseconds timeout) {
  const Lock lock = hub_.acquire();
  liveness_.set_timeout(within_life(timeout));
}

bool Endpoint::has_unexpected(int peer) {
  const Lock lock = hub_.acquire();
  // Behind a firewall, a peer gets through only once this rank has probed it.
  if (const Peer* other = roster_.find(peer);
      other == nullptr || other->stage == Peer::Stage::kUnused) {
    roster_.contact(peer);
    hub_.wake(*this);
  }
  return messenger_.has_unexpected(peer);
}

void Endpoint::post(std::vector<Message>& messages) {
  const Lock lock = hub_.acquire();
  for (Message& message : messages) messenger_.post(std::move(message));
  messages.clear();
  hub_.wake(*this);
}

void Endpoint::wait(const std::atomic<int>& unfinished) {
  Lock lock = hub_.acquire();
  while (true) {
    const Instant pause = on_long_wait_ ? driver_.now() + kLongWait : Instant::max();
    hub_.drive_until(lock, [&] { return unfinished == 0 || driver_.now() > pause; });
    if (unfinished == 0) break;
    lock.unlock();
    on_long_wait_();
    lock = hub_.acquire();
  }
  if (messenger_.failure()) throw Failure(*messenger_.failure());
}

void Endpoint::fail(const Failure& failure) {
  const Lock lock = hub_.acquire();
  messenger_.fail(failure);
  // The process may end as soon as its caller hears of this.
  while (driver_.transmit(messenger_)) continue;
  hub_.wake(*this);
}

void Endpoint::throw_if_failed() {
  const Lock lock = hub_.acquire();
  if (messenger_.failure()) throw Failure(*messenger_.failure());
}

sennit_counters Endpoint::counters() {
  const Lock lock = hub_.acquire();
  sennit_counters counters = driver_.counters();
  counters.paths =
      static_cast<std::size_t>(roster_.size() - 1) * roster_.plane_count() * directory_->paths;
  counters.garbage += hub_.strays().garbage - strays_before_.garbage;
  counters.foreign += hub_.strays().foreign - strays_before_.foreign;
  return counters;
}

sennit_path Endpoint::path(std::size_t index) {
  const Lock lock = hub_.acquire();
  const std::size_t on_a_plane = directory_->paths;
  const std::size_t to_a_peer = on_a_plane * roster_.plane_count();
  auto peer = static_cast<int>(index / to_a_peer);
  peer += peer >= roster_.rank() ? 1 : 0;
  const Entropy entropy(static_cast<int>(index % to_a_peer / on_a_plane),
                        static_cast<std::uint32_t>(index % on_a_plane));
  const Plane& plane = roster_.planes()[entropy.plane()];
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

template <class Work>
void Endpoint::failing_on_error(const Work& work) {
  try {
    work();
  } catch (const Failure& failure) {
    messenger_.fail(failure);
  } catch (const std::exception& error) {
    messenger_.fail(
        {SENNIT_SYSTEM_ERROR, fmt::format("rank {}: {}", roster_.rank(), error.what())});
  }
}

void Endpoint::handle_datagram(Hub::Time now, int plane, const Arrival& arrival,
                               std::span<std::byte> datagram) {
  failing_on_error([&] {
    driver_.handle_datagram(driver_.instant_of(now), plane, arrival, datagram, messenger_);
  });
}

void Endpoint::handle_refusal(int plane, const SocketAddress& place,
                              std::optional<std::uint32_t> queue_pair) {
  for (const int peer : roster_.contacted()) {
    Peer& other = roster_.peer(peer);
    const Route& route = other.routes[plane];
    if (route.address != place.ip() || route.ports[0] != place.port()) continue;
    if (queue_pair) {
      other.refused |= *queue_pair - other.keys.first_qp < directory_->queue_pairs();
      continue;
    }
    was_refused_ = true;
    // On a plane that does not work anyway, it is more likely a firewall that speaks.
    other.refused |=
        !has_plane(other.unreachable, plane) && (other.was_ever_heard || !expects_refusals_);
  }
}

bool Endpoint::advance(Hub::Time timers_until) {
  bool sent = true;
  failing_on_error([&] {
    const Instant until = driver_.instant_of(timers_until);
    const bool runs_timers = timers_until != Hub::Time();
    if (runs_timers && driver_.next_timeout() <= until) driver_.handle_timeout(messenger_);
    if (runs_timers && liveness_.next_look() <= until) {
      liveness_.look(driver_.now());
      if (until.time_since_epoch() > kLongestLife)
        throw std::runtime_error("a communicator between hosts lasts 52 days; make a new one");
      if (failure_hooks_.throw_if_failed) failure_hooks_.throw_if_failed();
    }
    discovery_.advance();
    messenger_.tell_newcomers();
    sent = driver_.transmit(messenger_);
    messenger_.complete_sent();
  });
  if (messenger_.failure() && failure_hooks_.on_failure)
    std::exchange(failure_hooks_, {}).on_failure(*messenger_.failure());
  return sent;
}

Hub::Time Endpoint::next_timeout() const {
  return driver_.time_of(std::min({std::max(driver_.next_timeout(), Instant()),
                                   liveness_.next_look(), discovery_.next_round()}));
}

}  // namespace sennit::comm::udp
