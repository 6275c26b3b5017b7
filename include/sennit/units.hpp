#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace sennit {

/// Integer picoseconds: 64 bytes take 640 ps at 800 Gb/s, and 63 bits span 106 days.
using Duration = std::chrono::duration<std::int64_t, std::pico>;

/// Has no now(): whoever drives a protocol tells it the time.
struct TransportClock {};
using Instant = std::chrono::time_point<TransportClock, Duration>;

/// Later than any event, with room left to add a duration without overflow.
inline constexpr Instant kNever{Duration{std::int64_t{1} << 62}};

using Bytes = std::int64_t;

class Bandwidth {
 public:
  constexpr Bandwidth() = default;
  static constexpr Bandwidth from_bits_per_second(std::int64_t bits) { return Bandwidth(bits); }

  [[nodiscard]] constexpr std::int64_t bits_per_second() const { return bits_per_second_; }
  [[nodiscard]] constexpr double bytes_per_second() const {
    return static_cast<double>(bits_per_second_) / 8;
  }

  constexpr auto operator<=>(const Bandwidth&) const = default;
  constexpr Bandwidth operator*(std::int64_t n) const { return Bandwidth(bits_per_second_ * n); }
  constexpr Bandwidth operator/(std::int64_t n) const { return Bandwidth(bits_per_second_ / n); }
  constexpr double operator/(Bandwidth other) const {
    return bytes_per_second() / other.bytes_per_second();
  }
  constexpr Bandwidth operator+(Bandwidth other) const {
    return Bandwidth(bits_per_second_ + other.bits_per_second_);
  }

 private:
  constexpr explicit Bandwidth(std::int64_t bits) : bits_per_second_(bits) {}

  std::int64_t bits_per_second_ = 0;
};

template <class Integer>
constexpr Integer ceil_div(Integer dividend, std::type_identity_t<Integer> divisor) {
  return (dividend + divisor - 1) / divisor;
}

constexpr double to_seconds(Duration duration) {
  return static_cast<double>(duration.count()) / 1e12;
}

/// Rounds to the nearest picosecond.
constexpr Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

constexpr Duration scale(Duration duration, double factor) {
  return Duration(static_cast<std::int64_t>(static_cast<double>(duration.count()) * factor));
}

namespace detail {
__extension__ using Int128 = __int128;
inline constexpr Int128 kBitPicosecondsPerByteSecond = 8'000'000'000'000;
}  // namespace detail

/// Rounds up, so that a link never carries more than its rate. Saturates at half of kNever.
constexpr Duration serialization_time(Bytes size, Bandwidth rate) {
  const auto exact = ceil_div(size * detail::kBitPicosecondsPerByteSecond, rate.bits_per_second());
  const Duration longest = kNever.time_since_epoch() / 2;
  return exact < longest.count() ? Duration(static_cast<std::int64_t>(exact)) : longest;
}

/// The whole bytes that `rate` carries in `duration`.
constexpr Bytes bytes_in(Duration duration, Bandwidth rate) {
  return static_cast<Bytes>(detail::Int128{duration.count()} * rate.bits_per_second() /
                            detail::kBitPicosecondsPerByteSecond);
}

inline namespace literals {

using namespace std::chrono_literals;

constexpr Bytes operator""_kB(unsigned long long n) { return static_cast<Bytes>(n) * 1000; }
constexpr Bytes operator""_MB(unsigned long long n) { return static_cast<Bytes>(n) * 1'000'000; }
constexpr Bytes operator""_KiB(unsigned long long n) { return static_cast<Bytes>(n) << 10; }
constexpr Bytes operator""_MiB(unsigned long long n) { return static_cast<Bytes>(n) << 20; }
constexpr Bytes operator""_GiB(unsigned long long n) { return static_cast<Bytes>(n) << 30; }
constexpr Bandwidth operator""_Mbps(unsigned long long n) {
  return Bandwidth::from_bits_per_second(static_cast<std::int64_t>(n) * 1'000'000);
}
constexpr Bandwidth operator""_Gbps(unsigned long long n) { return operator""_Mbps(n * 1000); }

}  // namespace literals
}  // namespace sennit
