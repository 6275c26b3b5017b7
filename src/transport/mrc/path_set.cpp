#include "transport/mrc/path_set.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"

namespace sennit::transport::mrc {
namespace {

constexpr int kMaxSkips = 8;

/// So that a connection with few paths still finds a live one.
constexpr std::uint32_t kMinSpares = 16;

}  // namespace

PathSet::PathSet(const Config& config, std::uint32_t fabric_paths, std::uint64_t seed)
    : config_(config),
      random_(seed),
      fabric_paths_(fabric_paths),
      live_(first_planes(config.planes)),
      healthy_(live_) {
  CHECK(config.paths >= config.planes && fabric_paths > 0);
  const auto share = static_cast<std::uint32_t>(share_of(0));
  // With fewer paths than values, several values name each path.
  value_count_ = ceil_div(share, fabric_paths) * fabric_paths;
  slots_per_plane_ =
      static_cast<std::uint16_t>(std::min(value_count_, share + std::max(share, kMinSpares)));
  offset_ = random_.below(value_count_);
  do {
    stride_ = 1 + random_.below(value_count_);
  } while (std::gcd(stride_, value_count_) != 1);
  last_plane_ = static_cast<std::uint8_t>(random_.below(config.planes));
  for (int plane = 0; plane < config.planes; ++plane) {
    lap_lengths_[plane] = static_cast<std::uint16_t>(share_of(plane));
  }
}

void PathSet::set_live_planes(PlaneMask live) {
  CHECK(live != 0);
  live_ = live;
  if (usable_planes() != 0) return;
  // Only retired paths are left, and they are better than none.
  for (int plane = 0; plane < config_.planes; ++plane) {
    for (int slot = 0; has_plane(live, plane) && slot < share_of(plane); ++slot) {
      restore(plane, slot);
    }
  }
}

Path PathSet::next(PlaneMask planes) {
  const int plane = next_plane(planes, (last_plane_ + 1) % kMaxPlanes);
  last_plane_ = static_cast<std::uint8_t>(plane);
  int slot = advance(plane);
  if (!health_.empty()) {
    for (const std::span<Health> health = health_of(plane);; slot = advance(plane)) {
      if (health[slot].state != State::kInUse) continue;
      std::uint8_t& skips = health[slot % fabric_paths_].skips;
      if (skips == 0) break;
      --skips;
    }
  }
  return {entropy_of(plane, slot), static_cast<std::uint16_t>(slot)};
}

Entropy PathSet::any_on(int plane) { return {plane, random_.below(value_count_)}; }

void PathSet::skip(Path path, int turns) {
  std::uint8_t& skips = health_of(path.entropy.plane())[path.slot % fabric_paths_].skips;
  skips = static_cast<std::uint8_t>(std::min(skips + turns, kMaxSkips));
}

void PathSet::retire(Path path) {
  const int plane = path.entropy.plane();
  Health& health = health_of(plane)[path.slot];
  if (health.state != State::kInUse) return;
  health = {State::kRetired};
  ++retired_count_;
  rebalance(plane);
  if (usable_planes() == 0) restore(plane, path.slot);
}

bool PathSet::is_retired(Entropy entropy) const {
  const int plane = entropy.plane();
  for (int slot = 0; retired_count_ > 0 && slot < slots_per_plane_; ++slot) {
    if (entropy_of(plane, slot) == entropy) {
      return health_[plane * slots_per_plane_ + slot].state == State::kRetired;
    }
  }
  return false;
}

std::vector<Entropy> PathSet::start_probing() {
  std::vector<Entropy> probed;
  for (int plane = 0; plane < config_.planes; ++plane) {
    const std::span<Health> health = health_of(plane);
    for (int slot = 0; has_plane(live_, plane) && slot < slots_per_plane_; ++slot) {
      if (health[slot].state != State::kRetired) continue;
      health[slot].probes_answered = 0;
      probed.push_back(entropy_of(plane, slot));
    }
  }
  return probed;
}

bool PathSet::handle_probe_reply(Entropy entropy) {
  const int plane = entropy.plane();
  if (retired_count_ == 0 || plane >= config_.planes) return false;
  const std::span<Health> health = health_of(plane);
  for (int slot = 0; slot < slots_per_plane_; ++slot) {
    if (health[slot].state != State::kRetired || entropy_of(plane, slot) != entropy) continue;
    if (++health[slot].probes_answered < config_.probe_successes) return true;
    restore(plane, slot);
  }
  return false;
}

int PathSet::share_of(int plane) const { return ceil_div(config_.paths - plane, config_.planes); }

Entropy PathSet::entropy_of(int plane, int slot) const {
  // Each plane takes its own stretch of the sequence.
  const std::uint64_t position = plane * slots_per_plane_ + slot;
  return {plane, static_cast<std::uint32_t>((stride_ * position + offset_) % value_count_)};
}

std::span<PathSet::Health> PathSet::health_of(int plane) {
  if (health_.empty()) [[unlikely]] {
    for (int each = 0; each < config_.planes; ++each) {
      health_.resize(health_.size() + share_of(each), {State::kInUse});
      health_.resize(health_.size() + slots_per_plane_ - share_of(each), {State::kSpare});
    }
  }
  return std::span(health_).subspan(plane * slots_per_plane_, slots_per_plane_);
}

int PathSet::advance(int plane) {
  Lap& lap = laps_[plane];
  const std::uint16_t length = lap_lengths_[plane];
  if (lap.left == 0) lap = {static_cast<std::uint16_t>(random_.below(length)), length};
  --lap.left;
  if (++lap.slot >= length) lap.slot = 0;
  return lap.slot;
}

void PathSet::restore(int plane, int slot) {
  Health& health = health_of(plane)[slot];
  if (health.state != State::kRetired) return;
  health = {State::kSpare};
  --retired_count_;
  rebalance(plane);
}

/// Puts the lowest slots that are not retired in use, so a healed path takes back its place.
void PathSet::rebalance(int plane) {
  const std::span<Health> health = health_of(plane);
  int in_use = 0;
  for (std::uint16_t slot = 0; slot < slots_per_plane_; ++slot) {
    if (health[slot].state == State::kRetired) continue;
    health[slot].state = in_use < share_of(plane) ? State::kInUse : State::kSpare;
    if (health[slot].state != State::kInUse) continue;
    ++in_use;
    lap_lengths_[plane] = slot + 1;
  }
  healthy_ = static_cast<PlaneMask>(in_use > 0 ? healthy_ | plane_bit(plane)
                                               : healthy_ & ~plane_bit(plane));
}

}  // namespace sennit::transport::mrc
