#pragma once

#include <cstddef>
#include <span>

#include "numeric/types.h"

// These loops use the widest SIMD instructions that the processor has. Every instruction set gives
// the same numbers. Untyped pointers may have any alignment.
namespace sennit::numeric {

/// A copy that is fused with a reduction, so that their cache misses overlap. It is as long as one
/// input, and `to` may be one of the inputs.
struct SideCopy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
};

/// Combines `count` elements of the inputs, from first to last. `out` may be one of the inputs.
///
/// Half types accumulate in fp32 and round once, to nearest even. Integer sums and products wrap.
/// Min and max pass NaN on. An average is the sum over `divisor`; for integers the sum cannot
/// overflow, and the quotient rounds towards zero.
void reduce(Type type, Reduction reduction, std::span<const std::byte* const> inputs,
            std::size_t count, std::byte* out, int divisor, SideCopy side = {});

/// Copies as memcpy does. The C library's version switches to `rep movsb` at a few kilobytes, which
/// on AMD processors is ten times slower at some alignments.
void copy(const std::byte* in, std::size_t size, std::byte* out);

/// These convert to and from fp32, for a type that fits_float().
void widen(Type type, const std::byte* in, std::size_t count, float* out);
void narrow(Type type, const float* in, std::size_t count, std::byte* out);

/// sums += weight * values, for a type that fits_float().
void add_weighted(Type type, const std::byte* values, float weight, std::size_t count, float* sums);

}  // namespace sennit::numeric
