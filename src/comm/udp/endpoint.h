#pragma once

#include "comm/udp/session.h"

namespace sennit::comm::udp {

/// One lane of a rank: a session on a hub's sockets, safe to call from any thread. It connects to a
/// peer when either first has something for the other.
class Endpoint {
 public:
  Endpoint(std::shared_ptr<Hub::Lease> lease, std::shared_ptr<const Directory> directory,
           std::chrono::milliseconds timeout, const std::string& context = {});
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  /// Finishes the messages in flight, and tells the peers that this rank is closing.
  ~Endpoint();

  /// As Net::make_spare().
  [[nodiscard]] std::unique_ptr<Endpoint> make_spare(const std::string& context);

  [[nodiscard]] const Directory& directory() const { return *directory_; }
  [[nodiscard]] Hub& hub() const { return hub_; }

  /// Calls `work(session)` with the hub's lock held.
  template <class Work>
  auto locked(const Work& work) {
    const Lock lock = hub_.acquire();
    return work(session_);
  }

  /// The same for work that gives the session something to send, and whose errors fail it. Callers
  /// drive only the first lane, so the thread of any other is woken.
  template <class Work>
  void post(const Work& work) {
    const Lock lock = hub_.acquire();
    session_.failing_on_error([&] { work(session_.messenger()); });
    if (const std::optional<Failure>& failure = session_.messenger().failure())
      session_.messenger().fail(*failure);
    directory_->lane == 0 ? hub_.activate(session_) : hub_.wake(session_);
  }

  /// Has some thread attend to the session at once.
  void wake();
  void drive_once();
  /// False if the request is not done by `limit`.
  bool drive_until(const net::Request& request, Hub::Time limit);

  /// Probes the peers now, and returns when path discovery has done with them or at the limit.
  void connect(std::span<const int> peers, std::chrono::milliseconds limit);
  [[nodiscard]] std::vector<PlaneReport> report(int peer);
  /// Throws unless a plane reaches the peer, and no two share a link.
  void require_planes(int peer);

  [[nodiscard]] bool has_unexpected(net::Connection connection);

  /// Fails every rank, unless one has failed already.
  void fail(const Failure& failure);
  [[nodiscard]] std::optional<Failure> failure();

  /// Adds this lane's datagrams to the counts.
  void add_counters(sennit_counters& sums);

 private:
  using Lock = Hub::Lock;

  void close_gracefully(Lock& lock);

  std::shared_ptr<Hub::Lease> lease_;
  std::shared_ptr<const Directory> directory_;
  Hub& hub_;
  /// It is destroyed with the hub's lock held, as it shares the planes.
  std::optional<Session> place_;
  Session& session_;
  Hub::Strays strays_before_;
};

}  // namespace sennit::comm::udp
