#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sennit::numeric {

inline constexpr std::size_t kFp8BlockValues = 128;

/// Block-scaled FP8: each value is an OCP E4M3 code times a scale, which is chosen to make the
/// largest code 448.
///
/// E4M3 has no infinity, so a block with any value that is not finite has a negative scale. Its
/// finite values then reach only 416, and the codes for 448 and -448 stand for the infinities.
struct Fp8Block {
  float scale;
  std::array<std::uint8_t, kFp8BlockValues> codes;
};
static_assert(sizeof(Fp8Block) == 132);

constexpr std::size_t fp8_blocks_for(std::size_t values) {
  return (values + kFp8BlockValues - 1) / kFp8BlockValues;
}

/// Rounds to nearest even, and pads the last block with zeros.
void encode_fp8(std::span<const float> values, Fp8Block* blocks);
void decode_fp8(const Fp8Block* blocks, std::span<float> values);

}  // namespace sennit::numeric
