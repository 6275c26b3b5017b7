#pragma once

#include "sim/flow/paths.h"

namespace sennit::sim::flow {

/// How many loads one stands for, and how many parties they form.
struct Copies {
  int count = 1;
  int parties = 1;
};

/// A load on a packet fabric, from its start until its last byte has left.
struct ActiveLoad {
  enum class State : std::uint8_t { kAbsent, kFlowing, kCut, kLacksTail, kFailed };

  Load load;
  Flow message{};  // The one flow of a load that is no wave.
  std::shared_ptr<Path> path;
  State state = State::kAbsent;
  bool is_counted = false;  // All its bytes are in the statistics, and it only waits out its lag.
  bool is_starved = false;  // By a strict class. It only waits, and no controller lengthens that.
  int retries = 0;
  FlowId flow_id = 0;
  std::uint32_t version = 0;  // An alarm with another version is stale.
  // In the bytes of its busiest connection.
  double size = 0;
  double left = 0;
  double left_when_joined = 0;
  double rate = 0;
  double fair_rate = 0;  // Its max-min rate, which `rate` passes only if its stretch is under 1.
  double slowest_rate = 0;
  LinkId bottleneck = kNoLink;  // At its slowest.
  Duration lag_when_joined{};
  Instant joined;  // When it last began to flow.
  Instant started;
  Instant updated;  // When `left` was true, or when it last tried a path that was cut.
  Instant not_before;
  /// It, or a later wave of it, sprays into an outage that its senders have not yet found out.
  bool is_blind = false;

  [[nodiscard]] bool moves() const { return fair_rate > 0 && !is_starved; }
  [[nodiscard]] std::span<const Flow> flows() const {
    return load.is_wave() ? load.flows : std::span(&message, 1);
  }
  /// The flow that a message was started with may since have moved, so this points to its copy.
  [[nodiscard]] Load with_own_flows() const {
    Load own = load;
    own.flows = flows();
    return own;
  }
  [[nodiscard]] double fabric_bytes() const {
    return static_cast<double>(load.is_wave() ? load.waves.front().volume.fabric_bytes
                                              : message.size);
  }
  [[nodiscard]] double left_at(Instant now) const {
    return std::max(left - rate * to_seconds(now - updated), 0.0);
  }
};

}  // namespace sennit::sim::flow
