#pragma once

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "core/random.h"
#include "transport/mrc/connection.h"
#include "transport/nic.h"

namespace sennit::transport::test {

inline mrc::Config test_config(int planes, int paths) {
  mrc::Config config{
      .planes = planes, .paths = paths, .nic_rate = 100_Gbps * planes, .base_rtt = 10us};
  config.derive_timers(30us);
  return config;
}

struct MrcProtocol final : Protocol {
  MrcProtocol(const mrc::Config& chosen, std::uint32_t paths)
      : config(chosen), fabric_paths(paths) {}

  [[nodiscard]] std::unique_ptr<Connection> connect(NicId self, ConnectionKey key) const override {
    return std::make_unique<mrc::Connection>(config, self, key, fabric_paths,
                                             hash_of(self, key.peer, key.queue_pair));
  }

  mrc::Config config;
  std::uint32_t fabric_paths;
};

/// NICs 0 and 1, with 100 Gb/s ports, joined by whatever network a test makes up.
class NicPair {
 public:
  /// Decides a packet's fate by calling deliver() any number of times.
  using Network = std::function<void(const Packet&)>;

  NicPair(const Protocol& protocol, int planes)
      : nics_{Nic(protocol, 0, planes), Nic(protocol, 1, planes)}, planes_(planes) {}

  Network network = [this](const Packet& packet) { deliver(packet, 4us); };
  std::function<void(NicId, const DataHeader&)> on_placement = [](NicId, const DataHeader&) {};
  std::function<void(NicId, const Completion&)> on_completion = [](NicId, const Completion&) {};

  [[nodiscard]] Instant now() const { return now_; }
  Nic& nic(NicId id) { return nics_.at(id); }

  void deliver(const Packet& packet, Duration delay) { arrivals_.emplace(now_ + delay, packet); }

  /// Stops early if nothing is left to happen, and then returns true.
  bool run_for(Duration duration) {
    for (const Instant end = now_ + duration;;) {
      Instant next = std::min(serve(0), serve(1));
      if (!arrivals_.empty()) next = std::min(next, arrivals_.begin()->first);
      if (next == kNever) return true;
      now_ = std::clamp(next, now_, end);
      if (next > end) return false;
      if (arrivals_.empty() || arrivals_.begin()->first > now_) continue;
      const Packet packet = arrivals_.extract(arrivals_.begin()).mapped();
      if (nic(packet.destination).handle_packet(now_, packet)) {
        on_placement(packet.destination, std::get<DataHeader>(packet.body));
      }
    }
  }

 private:
  /// Returns when the NIC next needs serving.
  Instant serve(NicId id) {
    Nic& served = nic(id);
    served.handle_timeout(now_);
    while (const std::optional<Completion> completion = served.poll_completion()) {
      on_completion(id, *completion);
    }
    std::array<Instant, kMaxPlanes>& free_at = free_at_.at(id);
    PlaneMask free = 0;
    for (int plane = 0; plane < planes_; ++plane) {
      free |= free_at.at(plane) <= now_ ? plane_bit(plane) : PlaneMask{0};
    }
    while (const std::optional<Packet> packet = served.poll_transmit(now_, free)) {
      free_at.at(packet->entropy.plane()) = now_ + serialization_time(packet->wire_size, 100_Gbps);
      free ^= plane_bit(packet->entropy.plane());
      network(*packet);
    }
    Instant next = served.next_timeout();
    for (int plane = 0; plane < planes_; ++plane) {
      if (free_at.at(plane) > now_) next = std::min(next, free_at.at(plane));
    }
    return next;
  }

  std::array<Nic, 2> nics_;
  int planes_;
  Instant now_{};
  std::array<std::array<Instant, kMaxPlanes>, 2> free_at_{};
  std::multimap<Instant, Packet> arrivals_;
};

inline Packet trimmed(Packet packet, bool at_last_hop) {
  packet.trimmed = true;
  packet.trimmed_at_last_hop = at_last_hop;
  return packet;
}

}  // namespace sennit::transport::test
