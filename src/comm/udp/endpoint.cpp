#include "comm/udp/endpoint.h"

#include <algorithm>

#include "core/error.h"

namespace sennit::comm::udp {
namespace {

/// How long a rank that is leaving waits to hear that its last word arrived.
constexpr Duration kLinger = 1s;
/// By now a peer that is starting too has got past any firewall that rejects.
constexpr Duration kRefusalsAtStart = 5s;

Hub::Time steady_now() { return std::chrono::steady_clock::now(); }

std::vector<Plane*> planes_of(Hub& hub) {
  std::vector<Plane*> planes;
  for (SocketPlane& plane : hub.planes()) planes.push_back(&plane);
  return planes;
}

}  // namespace

Endpoint::Endpoint(std::shared_ptr<Hub::Lease> lease, std::shared_ptr<const Directory> directory,
                   std::chrono::milliseconds timeout, const std::string& context)
    : lease_(std::move(lease)),
      directory_(std::move(directory)),
      hub_(lease_->hub()),
      session_(place_.emplace(directory_, planes_of(hub_), steady_now(), timeout, context)) {
  const Lock lock = hub_.acquire();
  strays_before_ = hub_.strays();
  hub_.attach(session_, session_.roster().own_keys().first_qp, directory_->queue_pairs());
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out, or libgcrypt fails.
Endpoint::~Endpoint() {
  Lock lock = hub_.acquire();
  close_gracefully(lock);
  hub_.detach(session_);
  place_.reset();
}

void Endpoint::close_gracefully(Lock& lock) {
  Messenger& messenger = session_.messenger();
  const auto any_peer = [&](const auto& test) {
    return std::ranges::any_of(session_.roster().contacted(), test);
  };
  hub_.drive_until(lock,
                   [&] { return !any_peer([&](int peer) { return messenger.awaits(peer); }); });
  // A failure on this host must reach the others, or they would only hear that this rank left.
  if (session_.failure_hooks.throw_if_failed)
    session_.failing_on_error(session_.failure_hooks.throw_if_failed);
  session_.failure_hooks = {};
  messenger.say_goodbye();
  session_.failing_on_error([&] { messenger.flush(); });
  hub_.wake(session_);
  const Hub::Time start = steady_now();
  hub_.drive_until(lock, [&] {
    const Duration waited = steady_now() - start;
    return !any_peer([&](int peer) {
      return messenger.has_unacked_close(peer) && !session_.roster().peer(peer).refused &&
             waited < (messenger.has_unacked_message(peer) ? session_.timeout() : kLinger);
    });
  });
}

std::unique_ptr<Endpoint> Endpoint::make_spare(const std::string& context) {
  Lock lock = hub_.acquire();
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(session_.timeout());
  lock.unlock();
  auto spare = std::make_unique<Endpoint>(lease_, directory_, timeout, context);
  lock = hub_.acquire();
  spare->session_.expects_refusals = session_.expects_refusals;
  spare->session_.roster().set_table(session_.roster().table());
  return spare;
}

void Endpoint::wake() {
  const Lock lock = hub_.acquire();
  hub_.wake(session_);
}

void Endpoint::drive_once() {
  const Lock lock = hub_.acquire();
  hub_.drive_once();
}

bool Endpoint::drive_until(const net::Request& request, Hub::Time limit) {
  Lock lock = hub_.acquire();
  hub_.drive_until(lock, [&] {
    return request.is_done() || (limit != Hub::Time::max() && steady_now() > limit);
  });
  return request.is_done();
}

void Endpoint::connect(std::span<const int> peers, std::chrono::milliseconds limit) {
  Lock lock = hub_.acquire();
  for (const int peer : peers) session_.roster().contact(peer);
  hub_.wake(session_);
  const Hub::Time start = steady_now();
  hub_.drive_until(lock, [&] {
    const Duration waited = steady_now() - start;
    return waited > within_life(limit) || std::ranges::all_of(peers, [&](int peer) {
             const Peer& other = session_.roster().peer(peer);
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
  std::vector<PlaneReport> reports(session_.roster().plane_count());
  for (int plane = 0; plane < std::ssize(reports); ++plane)
    reports[plane] = session_.discovery().report(peer, plane);
  return reports;
}

void Endpoint::require_planes(int peer) {
  for (const PlaneReport& each : report(peer)) {
    if (!each.shared_link.empty()) throw InputError(each.shared_link);
  }
  const Lock lock = hub_.acquire();
  const Peer& other = session_.roster().peer(peer);
  if (other.is_ready()) return;
  // The rank that sees NAT knows more than the one behind it, and bad input is reported first.
  if (other.routes[0].translated) throw InputError(session_.discovery().describe_silence(peer));
  throw Failure(SENNIT_PEER_LOST, session_.discovery().describe_silence(peer));
}

bool Endpoint::has_unexpected(net::Connection connection) {
  const Lock lock = hub_.acquire();
  // Behind a firewall, a peer gets through only once this rank has probed it.
  if (const Peer* other = session_.roster().find(connection.peer);
      other == nullptr || other->stage == Peer::Stage::kUnused) {
    session_.roster().contact(connection.peer);
    hub_.wake(session_);
  }
  return session_.messenger().has_unexpected(connection);
}

void Endpoint::fail(const Failure& failure) {
  const Lock lock = hub_.acquire();
  session_.messenger().fail(failure);
  // The process may end as soon as its caller hears of this.
  while (session_.advance(steady_now(), {})) continue;
  hub_.wake(session_);
}

std::optional<Failure> Endpoint::failure() {
  const Lock lock = hub_.acquire();
  return session_.messenger().failure();
}

void Endpoint::add_counters(sennit_counters& sums) {
  const Lock lock = hub_.acquire();
  for (const auto member :
       {&sennit_counters::garbage, &sennit_counters::foreign, &sennit_counters::out_of_bounds,
        &sennit_counters::duplicates, &sennit_counters::marked, &sennit_counters::trimmed,
        &sennit_counters::unauthentic, &sennit_counters::replayed}) {
    sums.*member += session_.driver().counters().*member;
  }
  sums.garbage += hub_.strays().garbage - strays_before_.garbage;
  sums.foreign += hub_.strays().foreign - strays_before_.foreign;
}

}  // namespace sennit::comm::udp
