#pragma once

#include "comm/udp/hub.h"
#include "comm/udp/liveness_monitor.h"

namespace sennit::comm::udp {

/// One rank's place on the network, safe to call from any thread. It connects to a peer when either
/// first has something for the other.
class Endpoint final : private Hub::Client {
 public:
  /// These callbacks pass failures between the network and the rank's shared-memory group.
  struct FailureHooks {
    std::function<void(const Failure&)> on_failure;
    std::function<void()> throw_if_failed;
  };

  Endpoint(std::shared_ptr<Hub::Lease> lease, std::shared_ptr<const Directory> directory,
           std::chrono::milliseconds timeout, const std::string& context = {});
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  /// Finishes the messages in flight, and tells the peers that this rank is closing.
  ~Endpoint() override;

  /// An endpoint among the same ranks that owes nothing to this one's state, failure included.
  /// Those that give the same context meet. There may be one at a time, and no context may come
  /// twice.
  [[nodiscard]] std::unique_ptr<Endpoint> make_spare(const std::string& context);

  [[nodiscard]] const Directory& directory() const { return *directory_; }

  /// Only what never changes may be read from these.
  [[nodiscard]] std::span<const Plane> planes() const { return roster_.planes(); }

  /// Probes the peers now, and returns when path discovery has done with them or at the limit.
  void connect(std::span<const int> peers, std::chrono::milliseconds limit);
  [[nodiscard]] std::vector<PlaneReport> report(int peer);
  /// Throws unless a plane reaches the peer, and no two share a link.
  void require_planes(int peer);

  /// Whether a host has refused a datagram. Before any rank can have left, that shows a firewall.
  [[nodiscard]] bool was_refused();
  /// From now on, a refusal says nothing of a peer that has yet to be heard.
  void expect_refusals();

  /// Keeps what goes to the peer off these planes.
  void rest_planes(int peer, PlaneMask planes);
  [[nodiscard]] bool has_offloads(int plane);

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
  using Lock = Hub::Lock;

  void handle_datagram(Hub::Time now, int plane, const Arrival& arrival,
                       std::span<std::byte> datagram) override;
  void handle_refusal(int plane, const SocketAddress& place,
                      std::optional<std::uint32_t> queue_pair) override;
  bool advance(Hub::Time timers_until) override;
  [[nodiscard]] Hub::Time next_timeout() const override;

  template <class Work>
  void failing_on_error(const Work& work);
  void close_gracefully(Lock& lock);

  std::shared_ptr<Hub::Lease> lease_;
  std::shared_ptr<const Directory> directory_;
  Hub& hub_;
  Roster roster_;
  Driver driver_;
  Messenger messenger_;
  PathDiscovery discovery_;
  LivenessMonitor liveness_;
  FailureHooks failure_hooks_;
  std::function<void()> on_long_wait_;
  Hub::Strays strays_before_;
  bool was_refused_ = false;
  bool expects_refusals_ = false;
};

}  // namespace sennit::comm::udp
