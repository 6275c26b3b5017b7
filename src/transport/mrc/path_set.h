#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/entropy.h"
#include "core/random.h"
#include "transport/mrc/config.h"

namespace sennit::transport::mrc {

/// One entropy value of a connection.
struct Path {
  Entropy entropy;
  std::uint16_t slot;  // Its place among its plane's.
};

/// A connection's entropy values and their health (§9.3). Each plane has an equal share in use,
/// and as many spares again where the fabric has the paths for them.
///
/// Values are computed, not stored: slot i takes path (stride x i + offset) modulo the number of
/// paths, with a random offset and a random stride that shares no factor with that number. So a
/// connection repeats no path until it has used them all. Health takes memory only after trouble.
class PathSet {
 public:
  /// `fabric_paths` is how many ways one plane offers to the peer.
  PathSet(const Config& config, std::uint32_t fabric_paths, std::uint64_t seed);

  /// Planes that are up at both ends and have a path in use. Never empty.
  [[nodiscard]] PlaneMask usable_planes() const { return live_ & healthy_; }
  [[nodiscard]] PlaneMask live_planes() const { return live_; }
  void set_live_planes(PlaneMask live);

  /// The next path in rotation, on one of `planes`, which are usable.
  Path next(PlaneMask planes);

  /// Any value on `plane`, for a packet that is repeated until it is answered.
  Entropy any_on(int plane);

  /// The path is busy: pass it over `turns` times, whichever of its values comes up. Waiting for
  /// the same value would act a whole lap late, and swing the load from one path to another.
  void skip(Path path, int turns);

  /// The path lost a packet: a spare takes its place, unless it is the last usable one.
  void retire(Path path);

  [[nodiscard]] int retired_count() const { return retired_count_; }
  [[nodiscard]] bool is_retired(Entropy entropy) const;

  /// Starts a round of probes, and returns the retired paths on live planes.
  std::vector<Entropy> start_probing();

  /// True if the path must be probed again; false if it is back in use, or was not being probed.
  bool handle_probe_reply(Entropy entropy);

 private:
  enum class State : std::uint8_t { kInUse, kSpare, kRetired };

  struct Health {
    State state = State::kInUse;
    std::uint8_t probes_answered = 0;  // In this round.
    std::uint8_t skips = 0;            // Kept at the first slot that names the path.
  };

  /// A lap visits each slot once, from a random start, so that connections do not fall into step.
  struct Lap {
    std::uint16_t slot = 0;
    std::uint16_t left = 0;
  };

  [[nodiscard]] int share_of(int plane) const;
  [[nodiscard]] Entropy entropy_of(int plane, int slot) const;
  std::span<Health> health_of(int plane);
  int advance(int plane);
  void restore(int plane, int slot);
  void rebalance(int plane);

  const Config& config_;
  Random random_;
  std::uint32_t fabric_paths_;
  std::uint32_t value_count_;
  std::uint32_t stride_ = 1;
  std::uint32_t offset_;
  std::uint16_t slots_per_plane_;
  std::uint16_t retired_count_ = 0;
  PlaneMask live_;
  PlaneMask healthy_;
  std::uint8_t last_plane_;
  std::array<Lap, kMaxPlanes> laps_{};
  std::array<std::uint16_t, kMaxPlanes> lap_lengths_{};  // Up to the last slot in use.
  std::vector<Health> health_;
};

}  // namespace sennit::transport::mrc
