#pragma once

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "core/random.h"
#include "transport/components.h"
#include "transport/mrc/connection.h"
#include "transport/mrc/profiles.h"
#include "transport/nic.h"

namespace sennit::transport::test {

inline mrc::Config test_config(int planes, int paths) {
  const FabricPath path{.sizes = mrc::kPacketSizes,
                        .planes = planes,
                        .port_rate = 100_Gbps,
                        .base_rtt = 10us,
                        .max_queueing = 30us,
                        .switches_trim = true};
  mrc::Config config = mrc::nic_profile(path);
  config.paths = paths;
  config.controller = controller_named("nscc", path.for_controller(planes));
  return config;
}

struct MrcProtocol final : Protocol {
  MrcProtocol(mrc::Config chosen, std::uint32_t paths) : config(std::move(chosen)), routes(paths) {}

  [[nodiscard]] std::unique_ptr<Connection> connect(NicId self, ConnectionKey key) const override {
    return std::make_unique<mrc::Connection>(config, self, key, routes,
                                             hash_of(self, key.peer, key.queue_pair));
  }

  mrc::Config config;
  std::uint32_t routes;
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
