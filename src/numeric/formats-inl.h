// These load each element type into vectors and store it again. Highway compiles this file once for
// each instruction set.

#if defined(SENNIT_NUMERIC_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SENNIT_NUMERIC_FORMATS_INL_H
#undef SENNIT_NUMERIC_FORMATS_INL_H
#else
#define SENNIT_NUMERIC_FORMATS_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sennit::numeric::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Plain {
  using Lane = T;
  static constexpr std::size_t kSize = sizeof(T);

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    return hn::LoadU(d, reinterpret_cast<const T*>(from));
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> values, std::byte* to) {
    hn::StoreU(values, d, reinterpret_cast<T*>(to));
  }
};

/// A 16-bit float whose arithmetic is done in fp32. `Bits` provides the conversions.
template <class Bits>
struct Widened {
  using Lane = float;
  static constexpr std::size_t kSize = 2;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    return Bits::widen(d, Plain<std::uint16_t>::load(hn::Rebind<std::uint16_t, D>(), from));
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> values, std::byte* to) {
    Plain<std::uint16_t>::store(hn::Rebind<std::uint16_t, D>(), Bits::narrow(d, values), to);
  }
};

/// This rounds to nearest even, whereas Highway's own conversion truncates.
struct Bfloat16Bits {
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> widen(D d, V bits) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  }

  /// Leaves the result in each lane's upper half.
  template <class D>
  static HWY_INLINE auto round(D /*d*/, hn::Vec<D> values) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF)));
    return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)),
                          hn::Or(bits, hn::Set(du, 0x0040'0000)), rounded);
  }

  template <class D>
  static HWY_INLINE auto narrow(D d, hn::Vec<D> values) {
    return hn::TruncateTo(hn::Rebind<std::uint16_t, D>(), hn::ShiftRight<16>(round(d, values)));
  }
};

#if HWY_TARGET <= HWY_AVX2 && HWY_ARCH_X86

struct Float16Bits {
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> widen(D d, V bits) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  }

  template <class D>
  static HWY_INLINE auto narrow(D /*d*/, hn::Vec<D> values) {
    return hn::BitCast(hn::Rebind<std::uint16_t, D>(),
                       hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values));
  }
};

#else

/// This converts in software, because where the processor has no instruction for it, Highway
/// truncates and ignores infinity and NaN.
struct Float16Bits {
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> widen(D d, V narrow_bits) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::PromoteTo(di, narrow_bits);
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
    const auto rebias =
        hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7BFF)), hn::Set(di, (255 - 31) << 23),
                       hn::Set(di, (127 - 15) << 23));
    const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), rebias);
    const auto subnormal =
        hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
    const auto positive = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal, normal);
    return hn::BitCast(d, hn::Or(positive, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }

  template <class D>
  static HWY_INLINE auto narrow(D d, hn::Vec<D> values) {
    const hn::RebindToUnsigned<D> du;
    const auto magnitude = hn::Min(hn::Abs(values), hn::Set(d, 65536.0F));
    // Adding a number whose last place is fp16's makes the processor do the rounding.
    const auto exponent = hn::Max(hn::And(hn::BitCast(du, magnitude), hn::Set(du, 0x7F80'0000)),
                                  hn::Set(du, (127 - 14) << 23));
    const auto shifter = hn::Add(exponent, hn::Set(du, 13 << 23));
    const auto steps =
        hn::Sub(hn::BitCast(du, hn::Add(magnitude, hn::BitCast(d, shifter))), shifter);
    const auto base = hn::ShiftRight<13>(hn::Sub(exponent, hn::Set(du, (127 - 14) << 23)));
    const auto positive = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)), hn::Set(du, 0x7E00),
                                         hn::Add(base, steps));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(du, values)), hn::Set(du, 0x8000));
    return hn::TruncateTo(hn::Rebind<std::uint16_t, D>(), hn::Or(positive, sign));
  }
};

#endif

using Float16 = Widened<Float16Bits>;
using Bfloat16 = Widened<Bfloat16Bits>;

/// Loads and stores two vectors of elements, divided between the two in whatever way is cheapest.
template <class Format>
struct Pair {
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from, std::size_t which) {
    return Format::load(d, from + which * hn::Lanes(d) * Format::kSize);
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> first, hn::Vec<D> second, std::byte* to) {
    Format::store(d, first, to);
    Format::store(d, second, to + hn::Lanes(d) * Format::kSize);
  }
};

/// Splitting bfloat16 into even and odd elements needs only shifts and masks, and no shuffles.
template <>
struct Pair<Bfloat16> {
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from, std::size_t which) {
    const hn::RebindToUnsigned<D> du;
    const auto both = Plain<std::uint32_t>::load(du, from);
    return hn::BitCast(
        d, which == 0 ? hn::ShiftLeft<16>(both) : hn::And(both, hn::Set(du, 0xFFFF'0000)));
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> even, hn::Vec<D> odd, std::byte* to) {
    const hn::RebindToUnsigned<D> du;
    const auto both = hn::OrAnd(hn::ShiftRight<16>(Bfloat16Bits::round(d, even)),
                                Bfloat16Bits::round(d, odd), hn::Set(du, 0xFFFF'0000));
    Plain<std::uint32_t>::store(du, both, to);
  }
};

}  // namespace sennit::numeric::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
