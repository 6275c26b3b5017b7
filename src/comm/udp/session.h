#pragma once

#include "comm/udp/hub.h"
#include "comm/udp/introducer.h"
#include "comm/udp/liveness_monitor.h"

namespace sennit::comm::udp {

/// All of the protocol that one lane of a rank speaks, from datagrams up to messages. It owns no
/// socket, clock or thread, so the tests can run it on a simulated network.
class Session final : public Hub::Client {
 public:
  using Time = Hub::Time;

  Session(std::shared_ptr<const Directory> directory, std::vector<Plane*> planes, Time now,
          std::chrono::milliseconds timeout, const std::string& context = {});

  [[nodiscard]] Roster& roster() { return roster_; }
  [[nodiscard]] Driver& driver() { return driver_; }
  [[nodiscard]] Messenger& messenger() { return messenger_; }
  [[nodiscard]] Introducer& introducer() { return introducer_; }
  [[nodiscard]] const PathDiscovery& discovery() const { return discovery_; }

  [[nodiscard]] Duration timeout() const { return liveness_.timeout(); }
  void set_timeout(std::chrono::milliseconds timeout);

  [[nodiscard]] sennit_path path(int peer, Entropy entropy) const;

  /// Fails the messenger if `work` throws.
  template <class Work>
  void failing_on_error(const Work& work) {
    try {
      work();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  void handle_arrival(Time now, int plane, const Arrival& arrival) override;
  void handle_refusal(int plane, const SocketAddress& place) override;
  void handle_closure(const Ticket& identity) override;
  bool advance(Time now, Time timers_until) override;
  [[nodiscard]] Time next_timeout() const override;

  net::FailureHooks failure_hooks;
  /// If set, it is called at the end of each turn, in which requests may have finished.
  std::function<void()> after_turn;
  /// A host has refused a datagram. Before any rank can have left, that shows a firewall.
  bool was_refused = false;
  /// If set, a refusal says nothing of a peer that has yet to be heard.
  bool expects_refusals = false;

 private:
  void fail_with_current_exception();
  void run_timers(Instant until);

  Roster roster_;
  Driver driver_;
  Messenger messenger_;
  Introducer introducer_;
  PathDiscovery discovery_;
  LivenessMonitor liveness_;
};

/// The transport counts picoseconds, and can tell no longer time than this from never.
Duration within_life(std::chrono::milliseconds timeout);

}  // namespace sennit::comm::udp
