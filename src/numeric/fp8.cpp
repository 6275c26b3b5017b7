#include "numeric/fp8.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

// clang-format off
#define HWY_TARGET_INCLUDE "numeric/fp8.cpp"
#include <hwy/foreach_target.h>
#include "numeric/formats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sennit::numeric::HWY_NAMESPACE {
namespace {

constexpr float kE4m3Max = 448;
constexpr float kMaxBesideInfinity = 416;
constexpr std::uint8_t kMaxCode = 0x7E;
constexpr std::uint8_t kNanCode = 0x7F;
constexpr std::uint8_t kSignBit = 0x80;

using Floats = hn::CappedTag<float, kFp8BlockValues / 4>;
using Words = hn::RebindToUnsigned<Floats>;
using BlockValues = std::array<float, kFp8BlockValues>;

/// Returns the block's amax. It compares bit patterns, so NaN counts as larger than any number.
HWY_INLINE float amax_of(const float* values) {
  const Floats d;
  const Words du;
  auto largest = hn::Zero(du);
  for (std::size_t i = 0; i < kFp8BlockValues; i += hn::Lanes(d)) {
    largest = hn::Max(largest, hn::BitCast(du, hn::Abs(hn::LoadU(d, values + i))));
  }
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(du, largest)));
}

/// Leaves each value's code in the low byte of its lane. Magnitudes must be below 464.
HWY_INLINE hn::Vec<Words> round_to_codes(hn::Vec<Floats> values) {
  constexpr std::uint32_t kMinNormal = (127 - 6) << 23;
  const Floats d;
  const Words du;
  const auto bits = hn::BitCast(du, values);
  const auto exponent = hn::Max(hn::And(bits, hn::Set(du, 0x7F80'0000)), hn::Set(du, kMinNormal));
  // The last place of a number 2^20 times larger is E4M3's, so adding the two rounds the value.
  // That number's low byte already holds the code's exponent, and a carry runs into it.
  const auto shifter = hn::Add(hn::Add(exponent, hn::ShiftRight<20>(exponent)),
                               hn::Set(du, (20 << 23) - (kMinNormal >> 20)));
  const auto codes = hn::BitCast(du, hn::Add(hn::Abs(values), hn::BitCast(d, shifter)));
  return hn::OrAnd(codes, hn::ShiftRight<24>(bits), hn::Set(du, kSignBit));
}

HWY_INLINE void round_block(const float* values, float factor, Fp8Block& block) {
  const Floats d;
  const hn::Rebind<std::uint8_t, Floats> d8;
  for (std::size_t i = 0; i < kFp8BlockValues; i += hn::Lanes(d)) {
    const auto codes = round_to_codes(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)));
    hn::StoreU(hn::TruncateTo(d8, codes), d8, block.codes.data() + i);
  }
}

/// This is the slow path, for a block that is not finite, or is so small or large that its scale
/// could underflow or overflow.
HWY_NOINLINE void encode_extreme_block(const float* values, bool finite, Fp8Block& block) {
  const float limit = finite ? kE4m3Max : kMaxBesideInfinity;
  float largest = 0;
  for (std::size_t i = 0; i < kFp8BlockValues; ++i) {
    if (std::isfinite(values[i])) largest = std::max(largest, std::abs(values[i]));
  }
  float scale = largest / limit;
  // A subnormal scale is coarse, and must round up for the largest value to fit.
  if (!std::isnormal(scale)) scale += std::numeric_limits<float>::denorm_min();
  if (std::isinf(scale * limit)) scale = std::nextafter(scale, 0.0F);
  // Where the caller's thread flushes subnormals to zero, the sum above was lost.
  if (scale == 0) scale = std::numeric_limits<float>::min();

  BlockValues scaled;
  for (std::size_t i = 0; i < kFp8BlockValues; ++i) {
    scaled[i] = std::isfinite(values[i]) ? std::clamp(values[i] / scale, -limit, limit) : 0;
  }
  round_block(scaled.data(), 1, block);
  block.scale = finite ? scale : -scale;
  for (std::size_t i = 0; i < kFp8BlockValues; ++i) {
    if (std::isnan(values[i])) block.codes[i] = kNanCode;
    if (std::isinf(values[i])) block.codes[i] = values[i] > 0 ? kMaxCode : kMaxCode | kSignBit;
  }
}

void encode_blocks(const float* values, std::size_t count, Fp8Block* blocks) {
  // Finding the next block's scale first lets its divisions overlap this block's rounding.
  float next_largest = count > 0 ? amax_of(values) : 0;
  for (std::size_t i = 0; i < count; ++i, values += kFp8BlockValues) {
    const float largest = next_largest;
    if (i + 1 < count) next_largest = amax_of(values + kFp8BlockValues);
    if (largest == 0 || (largest >= 0x1p-115F && largest < 0x1p127F)) [[likely]] {
      blocks[i].scale = largest / kE4m3Max;
      round_block(values, largest == 0 ? 0 : kE4m3Max / largest, blocks[i]);
    } else {
      encode_extreme_block(values, std::isfinite(largest), blocks[i]);
    }
  }
}

void decode_blocks(const Fp8Block* blocks, std::size_t count, float* values) {
  const Floats d;
  const hn::Rebind<std::int8_t, Floats> d8;
  const hn::Rebind<std::int16_t, Floats> di16;
  const hn::Rebind<std::uint16_t, Floats> d16;
  for (const Fp8Block* block = blocks; block != blocks + count;
       ++block, values += kFp8BlockValues) {
    // Moved up seven bits, a code reads as the fp16 that is 256 times smaller.
    const auto factor = hn::Set(d, std::abs(block->scale) * 256);
    const auto* codes = reinterpret_cast<const std::int8_t*>(block->codes.data());
    for (std::size_t i = 0; i < kFp8BlockValues; i += hn::Lanes(d)) {
      const auto extended = hn::BitCast(d16, hn::PromoteTo(di16, hn::LoadU(d8, codes + i)));
      const auto bits = hn::And(hn::ShiftLeft<7>(extended), hn::Set(d16, 0xBFFF));
      // Only NaN's code carries into the exponent's top bit, which makes it fp16's NaN.
      const auto half = hn::OrAnd(bits, hn::Add(bits, hn::Set(d16, 0x80)), hn::Set(d16, 0x4000));
      hn::StoreU(hn::Mul(Float16Bits::widen(d, half), factor), d, values + i);
    }
    if (!std::signbit(block->scale)) continue;
    for (std::size_t i = 0; i < kFp8BlockValues; ++i) {
      if ((block->codes[i] & ~kSignBit) != kMaxCode) continue;
      values[i] = std::copysign(std::numeric_limits<float>::infinity(), values[i]);
    }
  }
}

}  // namespace
}  // namespace sennit::numeric::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sennit::numeric {

HWY_EXPORT(encode_blocks);
HWY_EXPORT(decode_blocks);

void encode_fp8(std::span<const float> values, Fp8Block* blocks) {
  const std::size_t whole = values.size() / kFp8BlockValues;
  HWY_DYNAMIC_DISPATCH(encode_blocks)(values.data(), whole, blocks);
  const std::span<const float> rest = values.subspan(whole * kFp8BlockValues);
  if (rest.empty()) return;
  std::array<float, kFp8BlockValues> padded{};
  std::ranges::copy(rest, padded.begin());
  HWY_DYNAMIC_DISPATCH(encode_blocks)(padded.data(), 1, blocks + whole);
}

void decode_fp8(const Fp8Block* blocks, std::span<float> values) {
  const std::size_t whole = values.size() / kFp8BlockValues;
  HWY_DYNAMIC_DISPATCH(decode_blocks)(blocks, whole, values.data());
  const std::span<float> rest = values.subspan(whole * kFp8BlockValues);
  if (rest.empty()) return;
  std::array<float, kFp8BlockValues> padded{};
  HWY_DYNAMIC_DISPATCH(decode_blocks)(blocks + whole, 1, padded.data());
  std::copy_n(padded.begin(), rest.size(), rest.begin());
}

}  // namespace sennit::numeric
#endif
