#include "comm/udp/network.h"

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::comm::udp {
namespace {

/// How often a wait makes way for its caller's callback.
constexpr auto kLongWait = 50ms;

void check_message_size(std::size_t size) {
  if (size > net::kLongestMessage)
    throw InputError(fmt::format("a message has at most {} bytes", net::kLongestMessage));
}

}  // namespace

Network::Network(std::vector<std::unique_ptr<Endpoint>> lanes) : lanes_(std::move(lanes)) {
  set_failure_hooks({});
  for (const std::unique_ptr<Endpoint>& each : std::span(lanes_).subspan(1)) {
    each->locked([&](Session& session) {
      session.after_turn = [&hub = lane(0).hub()] { hub.wake_sleepers(); };
    });
  }
}

/// The first lane goes last, since the others wake it.
Network::~Network() {
  while (!lanes_.empty()) lanes_.pop_back();
}

Endpoint& Network::lane_of(const Invitation& invitation) const {
  if (invitation.lane >= lanes())
    throw InputError(
        "the handle is from a rank with more threads; give all the same SENNIT_THREADS");
  return lane(invitation.lane);
}

net::Handle Network::listen() {
  return lanes_[listeners_++ % lanes_.size()]->locked([](Session& session) {
    return session.introducer().invite(session.messenger().listen()).write();
  });
}

std::optional<net::Connection> Network::connect(const net::Handle& listener) {
  throw_if_failed();
  const Invitation invitation = Invitation::read(listener);
  Endpoint& endpoint = lane_of(invitation);
  const auto made = endpoint.locked([&](Session& session) -> std::optional<net::Connection> {
    session.driver().set_time(std::chrono::steady_clock::now());
    const std::optional<int> peer = session.introducer().find(invitation);
    if (!peer) return std::nullopt;
    if (const auto connection = session.messenger().connect(*peer, invitation.listener))
      return connection;
    throw Failure(SENNIT_CAPACITY_EXCEEDED,
                  fmt::format("a thread has at most {} connections to one peer",
                              WriteAddress::kConnections - net::kChannels));
  });
  endpoint.wake();
  return made;
}

std::optional<net::Connection> Network::accept(const net::Handle& listener) {
  throw_if_failed();
  const Invitation invitation = Invitation::read(listener);
  return lane_of(invitation).locked([&](Session& session) {
    return session.messenger().accept(invitation.listener);
  });
}

void Network::close_listen(const net::Handle& listener) {
  const Invitation invitation = Invitation::read(listener);
  lane_of(invitation).post([&](Messenger& messenger) {
    messenger.close_listen(invitation.listener);
  });
  flush();
}

void Network::close_send(net::Connection connection) {
  lane(connection.lane).post([&](Messenger& messenger) { messenger.close_send(connection); });
  flush();
}

void Network::close_receive(net::Connection connection) {
  lane(connection.lane).post([&](Messenger& messenger) { messenger.close_receive(connection); });
  flush();
}

void Network::isend(net::Connection connection, std::span<const std::byte> bytes,
                    const net::Tag& tag, net::Request& request) {
  check_message_size(bytes.size());
  lane(connection.lane).post([&](Messenger& messenger) {
    messenger.send(connection, bytes, tag, request);
  });
}

void Network::irecv(net::Connection connection, std::span<std::byte> room, const net::Tag& tag,
                    net::Request& request, const std::optional<net::Sum>& sum) {
  check_message_size(room.size());
  lane(connection.lane).post([&](Messenger& messenger) {
    messenger.receive(connection, {room.data(), room.size(), sum}, tag, request);
  });
}

bool Network::test(const net::Request& request) {
  if (!request.is_done()) lane(0).drive_once();
  const bool is_done = request.is_done();
  check(request);
  return is_done;
}

void Network::wait(const net::Request& request) {
  const auto limit = [&] {
    return on_long_wait_ ? std::chrono::steady_clock::now() + kLongWait : Hub::Time::max();
  };
  while (!lane(0).drive_until(request, limit())) on_long_wait_();
  check(request);
}

void Network::check(const net::Request& request) {
  if (request.failure() != nullptr) record(*request.failure());
  if (!has_failed_) return;
  fail(*failure_);
  throw_if_recorded();
}

bool Network::has_unexpected(net::Connection connection) {
  return lane(connection.lane).has_unexpected(connection);
}

void Network::record(const Failure& failure) {
  const std::lock_guard lock(failure_mutex_);
  if (!failure_) failure_ = failure;
  has_failed_ = true;
}

void Network::throw_if_recorded() {
  if (has_failed_) throw Failure(*failure_);
}

void Network::fail(const Failure& failure) {
  // A lane passes a failure on only at the end of its turn.
  for (const std::unique_ptr<Endpoint>& each : lanes_) {
    if (const std::optional<Failure> earlier = each->failure()) record(*earlier);
  }
  record(failure);
  for (const std::unique_ptr<Endpoint>& each : lanes_) each->fail(*failure_);
}

void Network::throw_if_failed() { check({}); }

/// A lane that fails holds its own lock, and so cannot take the others'. They look for themselves.
void Network::set_failure_hooks(const net::FailureHooks& hooks) {
  const net::FailureHooks joined{[this, hooks](const Failure& failure) {
                                   record(failure);
                                   if (hooks.on_failure) hooks.on_failure(*failure_);
                                 },
                                 [this, hooks] {
                                   throw_if_recorded();
                                   if (hooks.throw_if_failed) hooks.throw_if_failed();
                                 }};
  for (const std::unique_ptr<Endpoint>& each : lanes_)
    each->locked([&](Session& session) { session.failure_hooks = joined; });
}

void Network::set_timeout(std::chrono::milliseconds timeout) {
  for (const std::unique_ptr<Endpoint>& each : lanes_)
    each->locked([&](Session& session) { session.set_timeout(timeout); });
}

std::unique_ptr<net::Net> Network::make_spare(const std::string& context) {
  std::vector<std::unique_ptr<Endpoint>> spare;
  spare.push_back(lane(0).make_spare(context));
  return std::make_unique<Network>(std::move(spare));
}

sennit_counters Network::counters() {
  const Directory& directory = lane(0).directory();
  sennit_counters sums{sizeof sums, (directory.size - 1) * directory.own.planes.size() *
                                        lanes_.size() * directory.paths};
  for (const std::unique_ptr<Endpoint>& each : lanes_) each->add_counters(sums);
  return sums;
}

/// By peer, then by plane, and then by lane.
sennit_path Network::path(std::size_t index) {
  const Directory& directory = lane(0).directory();
  const auto next_digit = [&](std::size_t base) {
    return std::exchange(index, index / base) % base;
  };
  const auto path = static_cast<std::uint32_t>(next_digit(directory.paths));
  Endpoint& endpoint = *lanes_[next_digit(lanes_.size())];
  const auto plane = static_cast<int>(next_digit(directory.own.planes.size()));
  const int peer = static_cast<int>(index) + (std::cmp_less(index, rank()) ? 0 : 1);
  return endpoint.locked([&](Session& session) { return session.path(peer, {plane, path}); });
}

}  // namespace sennit::comm::udp
