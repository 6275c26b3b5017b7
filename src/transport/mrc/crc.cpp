#include "transport/mrc/crc.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <isa-l/crc.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace sennit::transport::mrc {
namespace {

constexpr std::size_t kMaskedByte = 4;

std::uint32_t library_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
  if (bytes.empty()) return crc;
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

#if defined(__x86_64__)

// The iCRC is the largest cost of a byte, and ISA-L has wide carry-less multiplication only with
// AVX-512. Where AVX2 has it, this folds a long input into one block with the same remainder (Gopal
// et al., 2009), at twice the rate.
constexpr std::size_t kFoldBlock = 128;

/// x to this power modulo the polynomial, with its bits reflected as the multiplier needs them.
constexpr long long fold_constant(std::size_t power) {
  std::uint32_t remainder = 0x80000000;
  while (power-- > 0) remainder = remainder >> 1 ^ (remainder % 2 * 0xEDB88320);
  return static_cast<long long>(remainder) << 1;
}

bool folding_is_faster() {
  return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2") &&
         !__builtin_cpu_supports("avx512f");
}

/// What `lanes` add to those that lie so many bytes further on.
template <std::size_t Distance>
[[gnu::target("avx2,vpclmulqdq")]] __m256i folded(__m256i lanes) {
  constexpr long long kLow = fold_constant(8 * Distance + 32);
  constexpr long long kHigh = fold_constant(8 * Distance - 32);
  const __m256i factors = _mm256_set_epi64x(kHigh, kLow, kHigh, kLow);
  return _mm256_clmulepi64_epi128(lanes, factors, 0x00) ^
         _mm256_clmulepi64_epi128(lanes, factors, 0x11);
}

/// Folds in the last bytes, fewer than 32, which follow at least 16 that can be read. Barrett's
/// reduction then gives the remainder.
[[gnu::target("avx2,pclmul")]] std::uint32_t finish_crc(__m256i lanes, const std::byte* at,
                                                        const std::byte* end) {
  constexpr long long kLow = fold_constant(128 + 32);
  constexpr long long kHigh = fold_constant(128 - 32);
  const __m128i factors = _mm_set_epi64x(kHigh, kLow);
  __m128i left = _mm256_castsi256_si128(lanes);
  __m128i right = _mm256_extracti128_si256(lanes, 1);
  while (true) {
    left = _mm_clmulepi64_si128(left, factors, 0x00) ^ _mm_clmulepi64_si128(left, factors, 0x11) ^
           right;
    if (at == end) break;
    const auto count = static_cast<char>(std::min<std::ptrdiff_t>(end - at, 16));
    at += count;
    // The first `count` bytes of `left` stay there, and the others move in before the new ones.
    const __m128i from = _mm_add_epi8(
        _mm_setr_epi8(-16, -15, -14, -13, -12, -11, -10, -9, -8, -7, -6, -5, -4, -3, -2, -1),
        _mm_set1_epi8(count));
    right = _mm_blendv_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(at - 16)),
                            _mm_shuffle_epi8(left, from & _mm_set1_epi8(15)), from);
    left = _mm_shuffle_epi8(left, from);
  }
  constexpr long long kLastFactor = fold_constant(64);
  const __m128i low_word = _mm_setr_epi32(-1, 0, 0, 0);
  const __m128i polynomial_and_inverse = _mm_set_epi64x(0x1F7011641, 0x1DB710641);
  left = _mm_srli_si128(left, 8) ^ _mm_clmulepi64_si128(left, factors, 0x10);
  left = _mm_srli_si128(left, 4) ^
         _mm_clmulepi64_si128(left & low_word, _mm_set_epi64x(0, kLastFactor), 0x00);
  const __m128i quotient = _mm_clmulepi64_si128(left & low_word, polynomial_and_inverse, 0x10);
  left ^= _mm_clmulepi64_si128(quotient & low_word, polynomial_and_inverse, 0x00);
  return ~static_cast<std::uint32_t>(_mm_extract_epi32(left, 1));
}

/// `ones` are bits of the first eight bytes that count as set.
[[gnu::target("avx2,pclmul,vpclmulqdq")]] std::uint32_t folded_crc(std::uint32_t crc,
                                                                   std::span<const std::byte> bytes,
                                                                   long long ones) {
  // With `auto` the loads would be aligned ones.
  const __m256i_u* at = reinterpret_cast<const __m256i_u*>(bytes.data());
  const __m256i_u* const end = at + bytes.size() / sizeof *at;
  __m256i first = (at[0] | _mm256_set_epi64x(0, 0, 0, ones)) ^ _mm256_set_epi64x(0, 0, 0, ~crc);
  __m256i second = at[1];
  __m256i third = at[2];
  __m256i fourth = at[3];
  for (at += 4; end - at >= 4; at += 4) {
    first = folded<kFoldBlock>(first) ^ at[0];
    second = folded<kFoldBlock>(second) ^ at[1];
    third = folded<kFoldBlock>(third) ^ at[2];
    fourth = folded<kFoldBlock>(fourth) ^ at[3];
  }
  __m256i lanes = folded<96>(first) ^ folded<64>(second) ^ folded<32>(third) ^ fourth;
  for (; at != end; ++at) lanes = folded<32>(lanes) ^ *at;
  return finish_crc(lanes, reinterpret_cast<const std::byte*>(end), bytes.data() + bytes.size());
}

#endif

}  // namespace

std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= kFoldBlock && folding_is_faster()) return folded_crc(crc, bytes, 0);
#endif
  return library_crc(crc, bytes);
}

std::uint32_t extend_crc_from_bth(std::uint32_t crc, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= kFoldBlock && folding_is_faster())
    return folded_crc(crc, bytes, 0xFFLL << 8 * kMaskedByte);
#endif
  // ISA-L is slow on less than 16 bytes, so a short packet goes whole.
  std::array<std::byte, 96> head;
  const std::size_t size = bytes.size() <= head.size() ? bytes.size() : 32;
  std::memcpy(head.data(), bytes.data(), size);
  head[kMaskedByte] = std::byte{0xFF};
  return library_crc(library_crc(crc, std::span(head).first(size)), bytes.subspan(size));
}

}  // namespace sennit::transport::mrc
