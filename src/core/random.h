#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace sennit {

/// SplitMix64's finaliser (Steele, Lea and Flood, 2014): every input bit flips half the output.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// Hashes integers in order. `hash_of(seed, node, port)` gives a port an independent seed.
template <class... Integers>
constexpr std::uint64_t hash_of(std::uint64_t seed, Integers... parts) {
  ((seed = mix(seed + kGoldenRatio) ^ static_cast<std::uint64_t>(parts)), ...);
  return mix(seed + kGoldenRatio);
}

/// Maps random bits to [0, 1).
constexpr double to_unit_interval(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
}

/// Maps random bits to [0, bound), with a bias of at most bound / 2^32.
constexpr std::uint32_t to_range(std::uint64_t bits, std::uint32_t bound) {
  return static_cast<std::uint32_t>(((bits >> 32) * bound) >> 32);
}

/// A seeded stream that is the same on every platform, which std's distributions are not.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint64_t bits() { return mix(state_ += kGoldenRatio); }
  constexpr std::uint32_t below(std::uint32_t bound) { return to_range(bits(), bound); }
  constexpr double uniform() { return to_unit_interval(bits()); }
  constexpr bool chance(double probability) { return uniform() < probability; }

  template <class T>
  constexpr void shuffle(std::span<T> items) {
    for (auto left = static_cast<std::uint32_t>(items.size()); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace sennit
