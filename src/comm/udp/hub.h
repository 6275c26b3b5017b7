#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include <poll.h>

#include "comm/udp/keyring.h"
#include "comm/udp/socket_plane.h"

namespace sennit::comm::udp {

/// The sockets and the progress thread that a process's communicators share. Each has a range of
/// queue pairs, by which its datagrams find it. Whoever waits for a message drives the sockets for
/// all of them, which saves waking a thread for each packet. When no one waits, the progress thread
/// does, since a rank that has returned must still answer its peers.
class Hub {
 public:
  using Lock = std::unique_lock<std::mutex>;
  using Time = std::chrono::steady_clock::time_point;

  /// The hub calls these with its lock held, and they do not throw.
  class Client {
   public:
    virtual ~Client() = default;

    /// All of the arrival's datagrams are of one kind, and name one of the client's queue pairs.
    virtual void handle_arrival(Time now, int plane, const Arrival& arrival) = 0;

    /// ICMP says that nothing listens at `place`.
    virtual void handle_refusal(int plane, const SocketAddress& place) = 0;

    /// The lease of this identity, in another process or in this one, has ended.
    virtual void handle_closure(const Ticket& identity) = 0;

    /// Runs the timers that were due at `timers_until`, and sends a little. False if it sent
    /// nothing.
    virtual bool advance(Time now, Time timers_until) = 0;
    [[nodiscard]] virtual Time next_timeout() const = 0;

   private:
    friend Hub;
    std::uint32_t end_qp_ = 0;
    Time due_;
    bool is_active_ = false;
  };

  /// A range of queue pairs, which keeps its hub open.
  class Lease {
   public:
    Lease(std::shared_ptr<Hub> hub, std::uint32_t first_qp)
        : hub_(std::move(hub)), first_qp_(first_qp) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] Hub& hub() const { return *hub_; }
    [[nodiscard]] std::uint32_t first_qp() const { return first_qp_; }
    /// The hub gives the ticket behind this to whoever sends to the range after the lease has
    /// ended. So that news cannot be forged, though no key is left to sign it with.
    [[nodiscard]] Ticket identity() const { return digest_of(ticket_); }

   private:
    Ticket ticket_ = random_ticket();
    std::shared_ptr<Hub> hub_;
    std::uint32_t first_qp_;
  };

  /// Datagrams that were for no client.
  struct Strays {
    std::uint64_t garbage = 0;
    std::uint64_t foreign = 0;
  };

  /// Finds a hub on these interfaces, or opens one with `paths` sockets a plane. Ranks of one `job`
  /// that are threads of one process get different hubs, and so do a rank's lanes, so that each has
  /// a lock and a thread of its own.
  static std::shared_ptr<Lease> lease(const std::vector<Interface>& interfaces, int paths,
                                      const NetworkSettings& settings, const std::string& job,
                                      int lane, std::uint32_t queue_pairs);

  explicit Hub(std::deque<SocketPlane> planes);
  ~Hub();

  Lock acquire();

  /// Has whoever sleeps in drive_until() ask again whether it is done.
  void wake_sleepers();

  /// Only what never changes may be read from these without the lock.
  [[nodiscard]] std::deque<SocketPlane>& planes() { return planes_; }

  // All the rest need the lock.

  [[nodiscard]] const Strays& strays() const { return strays_; }

  void attach(Client& client, std::uint32_t first_qp, std::uint32_t queue_pairs);
  void detach(Client& client);

  /// The client has new work, which whoever next drives the sockets will see to.
  void activate(Client& client) {
    if (!std::exchange(client.is_active_, true)) active_.push_back(&client);
  }
  /// The same, and someone will do so at once.
  void wake(Client& client);

  /// Takes one turn, unless another thread is driving.
  void drive_once();

  /// `done` is asked after every turn, and at least 20 times a second.
  void drive_until(Lock& lock, const std::function<bool()>& done);

 private:
  struct Range {
    std::uint32_t end;
    std::string job;
    /// It is set once the lease has ended.
    std::optional<Ticket> ticket;
  };

  std::optional<std::uint32_t> reserve(const std::string& job, std::uint32_t queue_pairs);
  void end_lease(std::uint32_t first_qp, const Ticket& ticket);
  bool take_turn();
  bool advance_clients(Time now, Time timers_until);
  bool read_sockets(bool polls, bool& drained);
  void sort_out(Time now, int plane, const Arrival& arrival);
  void dispatch(Time now, int plane, const Arrival& arrival);
  void activate_due(Time now);
  [[nodiscard]] bool is_blocked() const;
  void list_awaited(std::vector<pollfd>& sockets) const;
  void make_way(Lock& lock);
  void sleep(Lock& lock, const std::function<bool()>& done);
  void serve();

  std::deque<SocketPlane> planes_;
  std::vector<pollfd> polled_;
  Inbox inbox_;
  Strays strays_;
  /// Both are keyed by their first queue pair.
  std::map<std::uint32_t, Range> leased_;
  std::map<std::uint32_t, Client*> clients_;
  /// The ranges whose leases have ended, oldest first.
  std::deque<std::uint32_t> ended_;
  /// A turn visits only these, so that idle communicators cost a busy one nothing.
  std::vector<Client*> active_;
  Time next_due_ = Time::max();
  int timers_put_off_ = 0;
  bool has_slept_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable drive_ended_;
  /// Threads that want the mutex, which one that is driving would otherwise never let go of.
  std::atomic<int> contenders_ = 0;
  /// This sequence counter is odd while a caller is driving the sockets.
  std::atomic<std::uint64_t> drives_ = 0;
  std::atomic<bool> closing_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> alarm_is_ringing_ = false;
  Descriptor alarm_;
  std::thread progress_;
};

}  // namespace sennit::comm::udp
