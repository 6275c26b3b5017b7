#include "transport/balancers/round_robin.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/built_in.h"
#include "core/entropy.h"

namespace sennit::transport {
namespace {

class RoundRobin final : public Balancer {
 public:
  explicit RoundRobin(Paths& paths) : paths_(paths) {}

  int pick(int plane) override {
    for (;;) {
      const Path path{plane, advance(plane)};
      if (!paths_.is_usable(path)) continue;
      if (skips_.empty()) return path.index;
      std::uint8_t& skips = skips_of_route(path);
      if (skips == 0) return path.index;
      --skips;
    }
  }

  void on_ack(Instant /*now*/, Path path, bool marked, std::optional<Duration> rtt) override {
    if (marked) {
      const bool is_slow = rtt && unmarked_rtt_ > 0s && *rtt > kSlowRtts * unmarked_rtt_;
      skip(path, is_slow ? kMaxSkips : kSkipsForMark);
    } else if (rtt) {
      unmarked_rtt_ += (*rtt - unmarked_rtt_) / (unmarked_rtt_ > 0s ? kRttsInMean : 1);
    }
  }
  void on_trim(Instant /*now*/, Path path, bool at_last_hop) override {
    if (!at_last_hop) skip(path, kSkipsForTrim);
  }
  void on_retired(Path path) override { forget_skips(path); }
  void on_restored(Path path) override { forget_skips(path); }

 private:
  // A trim shows a full queue, and a mark only a growing one.
  static constexpr int kSkipsForMark = 1;
  static constexpr int kSkipsForTrim = 4;
  static constexpr int kMaxSkips = 8;
  // A skip for each mark can at most halve a route's load, which is too little for a slowed link.
  // Its queue gives it away, since a queue at full rate marks well before it doubles the RTT.
  static constexpr int kSlowRtts = 2;
  static constexpr int kRttsInMean = 8;

  /// A lap visits each index once. It starts at random, so that connections do not fall into step.
  struct Lap {
    std::uint16_t index = 0;
    std::uint16_t left = 0;
  };

  int advance(int plane) {
    Lap& lap = laps_[plane];
    const auto length = static_cast<std::uint16_t>(paths_.end(plane));
    if (lap.left == 0) lap = {static_cast<std::uint16_t>(paths_.random_below(length)), length};
    --lap.left;
    if (++lap.index >= length) lap.index = 0;
    return lap.index;
  }

  /// The route misses its next turns, whichever of its paths comes up. Waiting for the same path
  /// would act a whole lap late, and swing the load from one route to another.
  void skip(Path path, int turns) {
    skips_.resize(static_cast<std::size_t>(paths_.planes()) * paths_.capacity());
    std::uint8_t& skips = skips_of_route(path);
    skips = static_cast<std::uint8_t>(std::min(skips + turns, kMaxSkips));
  }

  void forget_skips(Path path) {
    if (!skips_.empty()) skips_[path.plane * paths_.capacity() + path.index] = 0;
  }

  /// A route's count is kept at its first index.
  std::uint8_t& skips_of_route(Path path) {
    return skips_[path.plane * paths_.capacity() + path.index % paths_.routes()];
  }

  Paths& paths_;
  std::vector<std::uint8_t> skips_;  // Empty until the first sign of congestion.
  std::array<Lap, kMaxPlanes> laps_{};
  Duration unmarked_rtt_{};  // A moving mean over all paths.
};

constexpr BalancerType kRoundRobin{
    .name = kRoundRobinName,
    .help =
        "Takes each path in turn. A path misses one turn after an ECN mark, four after a "
        "trim before the last hop, and eight after a mark that took twice the usual round trip.",
    .configure = [](Settings&) -> BalancerType::Factory { return make_round_robin; },
    .engines = Key::Engines::kBoth};

}  // namespace

std::unique_ptr<Balancer> make_round_robin(Balancer::Paths& paths) {
  return std::make_unique<RoundRobin>(paths);
}

}  // namespace sennit::transport

SENNIT_BUILT_IN(round_robin) { registry.add(sennit::transport::kRoundRobin); }
