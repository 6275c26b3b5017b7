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
/// reduction then gives the remainder. Were it not inlined, no VZEROUPPER would follow it.
[[gnu::target("avx2,pclmul"), gnu::always_inline]] inline std::uint32_t finish_crc(
    __m256i lanes, const std::byte* at, const std::byte* end) {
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

template <bool Copies>
[[gnu::target("avx2")]] __m256i take_lane(const std::byte* from, std::byte* copy, std::size_t& at) {
  const __m256i lane = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from + at));
  if constexpr (Copies) _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(copy + at), lane);
  at += sizeof lane;
  return lane;
}

/// Of the 32 bytes at `head`, and then the rest. `ones` are bits of the first eight that count as
/// set.
template <bool Copies>
[[gnu::target("avx2,pclmul,vpclmulqdq")]] std::uint32_t folded_crc(std::uint32_t crc,
                                                                   long long ones,
                                                                   const std::byte* head,
                                                                   std::span<const std::byte> rest,
                                                                   std::byte* copy = nullptr) {
  constexpr std::size_t kLane = sizeof(__m256i);
  constexpr std::size_t kPrefetchDistance = 1024;
  std::size_t at = 0;
  __m256i first = (_mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(head)) |
                   _mm256_set_epi64x(0, 0, 0, ones)) ^
                  _mm256_set_epi64x(0, 0, 0, ~crc);
  __m256i second = take_lane<Copies>(rest.data(), copy, at);
  __m256i third = take_lane<Copies>(rest.data(), copy, at);
  __m256i fourth = take_lane<Copies>(rest.data(), copy, at);
  while (rest.size() - at >= kFoldBlock) {
    __builtin_prefetch(rest.data() + at + kPrefetchDistance);
    __builtin_prefetch(rest.data() + at + kPrefetchDistance + kFoldBlock / 2);
    first = folded<kFoldBlock>(first) ^ take_lane<Copies>(rest.data(), copy, at);
    second = folded<kFoldBlock>(second) ^ take_lane<Copies>(rest.data(), copy, at);
    third = folded<kFoldBlock>(third) ^ take_lane<Copies>(rest.data(), copy, at);
    fourth = folded<kFoldBlock>(fourth) ^ take_lane<Copies>(rest.data(), copy, at);
  }
  __m256i lanes = folded<96>(first) ^ folded<64>(second) ^ folded<32>(third) ^ fourth;
  while (rest.size() - at >= kLane)
    lanes = folded<32>(lanes) ^ take_lane<Copies>(rest.data(), copy, at);
  if constexpr (Copies) std::memcpy(copy + rest.size() - kLane, rest.last(kLane).data(), kLane);
  return finish_crc(lanes, rest.data() + at, rest.data() + rest.size());
}

constexpr long long kMaskedBits = 0xFFLL << 8 * kMaskedByte;

#endif

}  // namespace

std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= kFoldBlock && folding_is_faster())
    return folded_crc<false>(crc, 0, bytes.data(), bytes.subspan(kUsualHead));
#endif
  return library_crc(crc, bytes);
}

std::uint32_t extend_crc_from_bth(std::uint32_t crc, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= kFoldBlock && folding_is_faster())
    return folded_crc<false>(crc, kMaskedBits, bytes.data(), bytes.subspan(kUsualHead));
#endif
  // ISA-L is slow on less than 16 bytes, so a short packet goes whole.
  std::array<std::byte, 96> head;
  const std::size_t size = bytes.size() <= head.size() ? bytes.size() : kUsualHead;
  std::memcpy(head.data(), bytes.data(), size);
  head[kMaskedByte] = std::byte{0xFF};
  return library_crc(library_crc(crc, std::span(head).first(size)), bytes.subspan(size));
}

std::uint32_t extend_crc_from_bth(std::uint32_t crc, const std::byte* head,
                                  std::span<const std::byte> payload, std::byte* copy) {
#if defined(__x86_64__)
  if (payload.size() >= kFoldBlock && folding_is_faster()) {
    return copy != nullptr ? folded_crc<true>(crc, kMaskedBits, head, payload, copy)
                           : folded_crc<false>(crc, kMaskedBits, head, payload);
  }
#endif
  if (copy != nullptr) std::copy_n(payload.data(), payload.size(), copy);
  return library_crc(extend_crc_from_bth(crc, {head, kUsualHead}), payload);
}

}  // namespace sennit::transport::mrc
