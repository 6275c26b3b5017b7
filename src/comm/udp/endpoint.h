#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "comm/udp/liveness_monitor.h"

namespace sennit::comm::udp {

/// One rank's place on the network, safe to call from any thread. Whoever waits for a message
/// drives the sockets meanwhile, which saves waking a thread for each packet. When no one waits, a
/// progress thread does, since a rank that has returned must still answer its peers.
class Endpoint {
 public:
  /// These callbacks pass failures between the network and the rank's shared-memory group.
  struct FailureHooks {
    std::function<void(const Failure&)> on_failure;
    std::function<void()> throw_if_failed;
  };

  Endpoint(int rank, std::vector<Plane> planes, std::vector<Peer> peers,
           std::optional<Keyring> keyring, std::chrono::milliseconds timeout);
  /// Finishes the messages in flight, and tells the peers that this rank is closing.
  ~Endpoint();

  /// Probes every peer, and throws if one cannot be reached. No rank may post until all are done.
  void discover_paths();

  void set_failure_hooks(FailureHooks hooks);

  void set_timeout(std::chrono::milliseconds timeout);

  /// wait() calls this now and then, holding no lock. Set it before any other thread waits.
  void on_long_wait(std::function<void()> callback) { on_long_wait_ = std::move(callback); }

  [[nodiscard]] bool has_unexpected(int peer);

  /// Starts the messages, and leaves the list empty.
  void post(std::vector<Message>& messages);

  /// Returns when messages' callbacks have brought `unfinished` to 0. Throws after any failure.
  void wait(const std::atomic<int>& unfinished);

  /// Fails every rank, unless one has failed already.
  void fail(const Failure& failure);
  void throw_if_failed();

  [[nodiscard]] sennit_counters counters();
  [[nodiscard]] sennit_path path(std::size_t index);

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock acquire();
  void drive_until(Lock& lock, const std::function<bool()>& done);
  bool take_turn();
  void make_way(Lock& lock);
  void sleep(Lock& lock);
  void wake_sleepers();
  void serve();
  void close_gracefully(Lock& lock);
  [[nodiscard]] bool any_peer(const std::function<bool(int)>& test);

  Duration timeout_;
  Driver driver_;
  Messenger messenger_;
  std::optional<LivenessMonitor> liveness_;
  FailureHooks failure_hooks_;
  std::function<void()> on_long_wait_;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Threads that want the mutex, which one that is driving would otherwise never let go of.
  std::atomic<int> contenders_ = 0;
  /// This sequence counter is odd while a caller is driving the sockets.
  std::atomic<std::uint64_t> drives_ = 0;
  std::atomic<bool> closing_ = false;
  int sleepers_ = 0;
  bool alarm_is_ringing_ = false;
  Descriptor alarm_;
  std::thread progress_;
};

}  // namespace sennit::comm::udp
