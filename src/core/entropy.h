#pragma once

#include <bit>
#include <cstdint>

namespace sennit {

inline constexpr int kMaxPlanes = 8;

/// Bit p stands for plane p.
using PlaneMask = std::uint8_t;

constexpr PlaneMask plane_bit(int plane) { return static_cast<PlaneMask>(1U << plane); }
constexpr PlaneMask first_planes(int count) { return static_cast<PlaneMask>((1U << count) - 1); }
constexpr bool has_plane(PlaneMask mask, int plane) { return (mask >> plane & 1) != 0; }

/// Returns the first plane of `mask` at or after `from`, wrapping round. `mask` must not be empty.
constexpr int next_plane(PlaneMask mask, int from) {
  return (from + std::countr_zero(std::rotr(mask, from))) % kMaxPlanes;
}

/// An entropy value (EV): the 32 bits of a packet that choose its plane, and its path within the
/// plane. The transport picks it, and switches hash it (ECMP) or follow it as a source route.
class Entropy {
 public:
  Entropy() = default;
  constexpr Entropy(int plane, std::uint32_t path)
      : bits_(path * kMaxPlanes + static_cast<std::uint32_t>(plane)) {}

  [[nodiscard]] constexpr int plane() const { return static_cast<int>(bits_ % kMaxPlanes); }
  [[nodiscard]] constexpr std::uint32_t path() const { return bits_ / kMaxPlanes; }
  [[nodiscard]] constexpr std::uint32_t bits() const { return bits_; }

  constexpr bool operator==(const Entropy&) const = default;

 private:
  std::uint32_t bits_;
};

}  // namespace sennit
