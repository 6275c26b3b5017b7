#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "comm/cuda/device/qualifiers.h"
#include "comm/cuda/launch.h"

// Sixteen bytes in registers, and the elements that they hold.
namespace sennit::comm::cuda {

struct __attribute__((aligned(kPackBytes), may_alias)) Pack {
  std::uint64_t low;
  std::uint64_t high;
};

template <class Bits>
SENNIT_DEVICE Bits part_of(const Pack& pack, int index) {
  const int bit = index * 8 * static_cast<int>(sizeof(Bits));
  return static_cast<Bits>((bit < 64 ? pack.low : pack.high) >> bit % 64);
}

/// The part must be zero until now.
template <class Bits>
SENNIT_DEVICE void set_part(Pack& pack, int index, Bits bits) {
  const int bit = index * 8 * static_cast<int>(sizeof(Bits));
  const std::uint64_t placed = std::uint64_t{bits} << bit % 64;
  pack.low |= bit < 64 ? placed : 0;
  pack.high |= bit < 64 ? 0 : placed;
}

SENNIT_DEVICE std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

SENNIT_DEVICE Pack load_aligned(const std::byte* from) {
  return *reinterpret_cast<const Pack*>(from);
}

SENNIT_DEVICE void store_aligned(std::byte* to, const Pack& pack) {
  *reinterpret_cast<Pack*>(to) = pack;
}

struct __attribute__((may_alias)) Word {
  std::uint32_t bits;
};

SENNIT_DEVICE_COLD Pack load_ragged(const std::byte* from, int bytes) {
  Pack pack{};
  if ((address_of(from) | bytes) % sizeof(Word) == 0) {
    for (int i = 0; 4 * i < bytes; ++i)
      set_part(pack, i, reinterpret_cast<const Word*>(from)[i].bits);
  } else {
    for (int i = 0; i < bytes; ++i) set_part(pack, i, static_cast<std::uint8_t>(from[i]));
  }
  return pack;
}

SENNIT_DEVICE_COLD void store_ragged(std::byte* to, int bytes, Pack pack) {
  if ((address_of(to) | bytes) % sizeof(Word) == 0) {
    for (int i = 0; 4 * i < bytes; ++i)
      reinterpret_cast<Word*>(to)[i].bits = part_of<std::uint32_t>(pack, i);
  } else {
    for (int i = 0; i < bytes; ++i) to[i] = std::byte{part_of<std::uint8_t>(pack, i)};
  }
}

/// The pack at byte `at` of a buffer of any alignment. Bytes from `end` on read as zero.
SENNIT_DEVICE Pack load_pack(const std::byte* buffer, int at, int end) {
  const int left = end - at;
  if (left >= kPackBytes && address_of(buffer) % kPackBytes == 0) return load_aligned(buffer + at);
  if (left <= 0) return {};
  return load_ragged(buffer + at, left < kPackBytes ? left : kPackBytes);
}

SENNIT_DEVICE void store_pack(std::byte* buffer, int at, int end, const Pack& pack) {
  const int left = end - at;
  if (left >= kPackBytes && address_of(buffer) % kPackBytes == 0) {
    store_aligned(buffer + at, pack);
  } else if (left > 0) {
    store_ragged(buffer + at, left < kPackBytes ? left : kPackBytes, pack);
  }
}

// A format says how an element is stored (Bits), and what it is worked on as (Value).

template <class T, class Unsigned>
struct Ieee {
  using Bits = Unsigned;
  using Value = T;
  static SENNIT_DEVICE T widen(Bits bits) { return std::bit_cast<T>(bits); }
  static SENNIT_DEVICE Bits narrow(T value) { return std::bit_cast<Bits>(value); }
};

using Single = Ieee<float, std::uint32_t>;
using Double = Ieee<double, std::uint64_t>;

template <class Thread>
struct Half {
  using Bits = std::uint16_t;
  using Value = float;
  static SENNIT_DEVICE float widen(Bits bits) { return Thread::widen_half(bits); }
  static SENNIT_DEVICE Bits narrow(float value) { return Thread::narrow_half(value); }
};

struct Bf16 {
  using Bits = std::uint16_t;
  using Value = float;
  static SENNIT_DEVICE float widen(Bits bits) { return Single::widen(std::uint32_t{bits} << 16); }
  static SENNIT_DEVICE Bits narrow(float value) {
    const std::uint32_t bits = Single::narrow(value);
    const bool nan = (bits & 0x7FFF'FFFF) > 0x7F80'0000;
    return static_cast<Bits>((nan ? bits | 0x40'0000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  }
};

/// `Wide` holds any sum of eight.
template <class T, class Wide>
struct Integer {
  using Bits = std::make_unsigned_t<T>;
  using Value = Wide;
  static SENNIT_DEVICE Wide widen(Bits bits) { return static_cast<T>(bits); }
  static SENNIT_DEVICE Bits narrow(Wide value) { return static_cast<Bits>(value); }
};

template <class Format>
inline constexpr int kPerPack = kPackBytes / sizeof(typename Format::Bits);

template <class Format>
SENNIT_DEVICE typename Format::Value element_of(const Pack& pack, int index) {
  return Format::widen(part_of<typename Format::Bits>(pack, index));
}

}  // namespace sennit::comm::cuda
