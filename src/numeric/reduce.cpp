#include "numeric/reduce.h"

#include <cstring>
#include <type_traits>

#include "core/check.h"

// clang-format off
#define HWY_TARGET_INCLUDE "numeric/reduce.cpp"
#include <hwy/foreach_target.h>
#include "numeric/formats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sennit::numeric::HWY_NAMESPACE {
namespace {

using Inputs = std::span<const std::byte* const>;

HWY_INLINE void copy_inline(const std::byte* in, std::size_t size, std::byte* out) {
  using Bytes = Plain<std::uint8_t>;
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t width = hn::Lanes(d);
  std::size_t at = 0;
  for (; HWY_TARGET != HWY_SCALAR && at + 2 * width <= size; at += 2 * width) {
    const auto first = Bytes::load(d, in + at);
    const auto second = Bytes::load(d, in + at + width);
    Bytes::store(d, first, out + at);
    Bytes::store(d, second, out + at + width);
  }
  if (at < size) std::memcpy(out + at, in + at, size - at);
}

HWY_NOINLINE void copy(const std::byte* in, std::size_t size, std::byte* out) {
  copy_inline(in, size, out);
}

template <Reduction Op, class V>
HWY_INLINE V combine(V left, V right) {
  if constexpr (Op == Reduction::kSum || Op == Reduction::kAverage) {
    return hn::Add(left, right);
  } else if constexpr (Op == Reduction::kProduct) {
    return hn::Mul(left, right);
  } else if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
    // Instruction sets differ in what their own min and max make of NaN and of -0.
    const auto better = Op == Reduction::kMax ? hn::Gt(right, left) : hn::Lt(right, left);
    return hn::IfThenElse(hn::Or(better, hn::IsNaN(right)), right, left);
  } else {
    return Op == Reduction::kMax ? hn::Max(left, right) : hn::Min(left, right);
  }
}

template <Reduction Op, class D>
HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> total, int divisor) {
  if constexpr (Op == Reduction::kAverage) {
    total = hn::Div(total, hn::Set(d, static_cast<hn::TFromD<D>>(divisor)));
  }
  return total;
}

/// Reduces whole vectors from byte `at` on, one at a time, and returns where it stopped.
template <class Format, Reduction Op, class D>
HWY_INLINE std::size_t reduce_singly(D d, Inputs inputs, std::size_t at, std::size_t end,
                                     std::byte* out, int divisor) {
  for (const std::size_t width = hn::Lanes(d) * Format::kSize; at + width <= end; at += width) {
    auto total = Format::load(d, inputs[0] + at);
    for (const std::byte* input : inputs.subspan(1)) {
      total = combine<Op>(total, Format::load(d, input + at));
    }
    Format::store(d, finish<Op>(d, total, divisor), out + at);
  }
  return at;
}

template <class Format, Reduction Op>
void reduce_vectors(Inputs inputs, std::size_t count, std::byte* out, int divisor, SideCopy side) {
  const hn::ScalableTag<typename Format::Lane> d;
  const std::size_t width = hn::Lanes(d) * Format::kSize;
  const std::size_t end = count * Format::kSize;
  std::size_t at = 0;
  // Four independent accumulators hide the latency of each operation.
  for (; HWY_TARGET != HWY_SCALAR && at + 4 * width <= end; at += 4 * width) {
    using Two = Pair<Format>;
    const std::size_t middle = at + 2 * width;
    auto total0 = Two::load(d, inputs[0] + at, 0);
    auto total1 = Two::load(d, inputs[0] + at, 1);
    auto total2 = Two::load(d, inputs[0] + middle, 0);
    auto total3 = Two::load(d, inputs[0] + middle, 1);
    for (const std::byte* input : inputs.subspan(1)) {
      total0 = combine<Op>(total0, Two::load(d, input + at, 0));
      total1 = combine<Op>(total1, Two::load(d, input + at, 1));
      total2 = combine<Op>(total2, Two::load(d, input + middle, 0));
      total3 = combine<Op>(total3, Two::load(d, input + middle, 1));
    }
    Two::store(d, finish<Op>(d, total0, divisor), finish<Op>(d, total1, divisor), out + at);
    Two::store(d, finish<Op>(d, total2, divisor), finish<Op>(d, total3, divisor), out + middle);
    if (side.to != nullptr) copy_inline(side.from + at, 4 * width, side.to + at);
  }
  const std::size_t copied = at;
  at = reduce_singly<Format, Op>(d, inputs, at, end, out, divisor);
  reduce_singly<Format, Op>(hn::CappedTag<typename Format::Lane, 1>(), inputs, at, end, out,
                            divisor);
  if (side.to != nullptr) copy(side.from + copied, end - copied, side.to + copied);
}

/// This scalar loop serves integer products and averages, which few instruction sets can vectorise.
template <class T, class Total, Reduction Op>
void reduce_scalars(Inputs inputs, std::size_t count, std::byte* out, int divisor, SideCopy side) {
  for (std::size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    Total total = Op == Reduction::kProduct ? 1 : 0;
    for (const std::byte* input : inputs) {
      T value;
      std::memcpy(&value, input + at, sizeof value);
      total = Op == Reduction::kProduct ? total * value : total + value;
    }
    const auto result = static_cast<T>(Op == Reduction::kAverage ? total / divisor : total);
    std::memcpy(out + at, &result, sizeof result);
  }
  if (side.to != nullptr) copy(side.from, count * sizeof(T), side.to);
}

using Kernel = void (*)(Inputs, std::size_t, std::byte*, int, SideCopy);
using KernelsByReduction = std::array<Kernel, kReductionNames.size()>;

template <class Format>
constexpr KernelsByReduction kFloatKernels = {
    reduce_vectors<Format, Reduction::kSum>, reduce_vectors<Format, Reduction::kProduct>,
    reduce_vectors<Format, Reduction::kMax>, reduce_vectors<Format, Reduction::kMin>,
    reduce_vectors<Format, Reduction::kAverage>};

template <class T>
constexpr KernelsByReduction kIntegerKernels = {
    reduce_vectors<Plain<std::make_unsigned_t<T>>, Reduction::kSum>,
    reduce_scalars<std::make_unsigned_t<T>, std::uint64_t, Reduction::kProduct>,
    reduce_vectors<Plain<T>, Reduction::kMax>, reduce_vectors<Plain<T>, Reduction::kMin>,
    reduce_scalars<T, std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>,
                   Reduction::kAverage>};

constexpr std::array<KernelsByReduction, kTypeNames.size()> kKernels = {
    kIntegerKernels<std::int8_t>,   kIntegerKernels<std::uint8_t>, kIntegerKernels<std::int32_t>,
    kIntegerKernels<std::uint32_t>, kIntegerKernels<std::int64_t>, kIntegerKernels<std::uint64_t>,
    kFloatKernels<Float16>,         kFloatKernels<Plain<float>>,   kFloatKernels<Plain<double>>,
    kFloatKernels<Bfloat16>};

void reduce(Type type, Reduction reduction, Inputs inputs, std::size_t count, std::byte* out,
            int divisor, SideCopy side) {
  const KernelsByReduction& kernels = kKernels[static_cast<std::size_t>(type)];
  kernels[static_cast<std::size_t>(reduction)](inputs, count, out, divisor, side);
}

template <class From, class To, bool Accumulate, class D>
HWY_INLINE std::size_t convert_from(D d, std::size_t i, const std::byte* in, float weight,
                                    std::size_t count, std::byte* out) {
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    auto values = From::load(d, in + i * From::kSize);
    if constexpr (Accumulate) {
      values = hn::Add(To::load(d, out + i * To::kSize), hn::Mul(values, hn::Set(d, weight)));
    }
    To::store(d, values, out + i * To::kSize);
  }
  return i;
}

template <class From, class To, bool Accumulate = false>
void convert(const void* from, std::size_t count, void* to, float weight = 1) {
  const auto* in = static_cast<const std::byte*>(from);
  auto* out = static_cast<std::byte*>(to);
  const std::size_t done =
      convert_from<From, To, Accumulate>(hn::ScalableTag<float>(), 0, in, weight, count, out);
  convert_from<From, To, Accumulate>(hn::CappedTag<float, 1>(), done, in, weight, count, out);
}

void widen(Type type, const std::byte* in, std::size_t count, float* out) {
  if (type == Type::kFloat16) return convert<Float16, Plain<float>>(in, count, out);
  if (type == Type::kBfloat16) return convert<Bfloat16, Plain<float>>(in, count, out);
  convert<Plain<float>, Plain<float>>(in, count, out);
}

void narrow(Type type, const float* in, std::size_t count, std::byte* out) {
  if (type == Type::kFloat16) return convert<Plain<float>, Float16>(in, count, out);
  if (type == Type::kBfloat16) return convert<Plain<float>, Bfloat16>(in, count, out);
  convert<Plain<float>, Plain<float>>(in, count, out);
}

void add_weighted(Type type, const std::byte* in, float weight, std::size_t count, float* sums) {
  if (type == Type::kFloat16) return convert<Float16, Plain<float>, true>(in, count, sums, weight);
  if (type == Type::kBfloat16)
    return convert<Bfloat16, Plain<float>, true>(in, count, sums, weight);
  convert<Plain<float>, Plain<float>, true>(in, count, sums, weight);
}

}  // namespace
}  // namespace sennit::numeric::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sennit::numeric {

HWY_EXPORT(reduce);
HWY_EXPORT(copy);
HWY_EXPORT(widen);
HWY_EXPORT(narrow);
HWY_EXPORT(add_weighted);

void reduce(Type type, Reduction reduction, std::span<const std::byte* const> inputs,
            std::size_t count, std::byte* out, int divisor, SideCopy side) {
  HWY_DYNAMIC_DISPATCH(reduce)(type, reduction, inputs, count, out, divisor, side);
}

void copy(const std::byte* in, std::size_t size, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(copy)(in, size, out);
}

void widen(Type type, const std::byte* in, std::size_t count, float* out) {
  CHECK(fits_float(type));
  HWY_DYNAMIC_DISPATCH(widen)(type, in, count, out);
}

void narrow(Type type, const float* in, std::size_t count, std::byte* out) {
  CHECK(fits_float(type));
  HWY_DYNAMIC_DISPATCH(narrow)(type, in, count, out);
}

void add_weighted(Type type, const std::byte* values, float weight, std::size_t count,
                  float* sums) {
  CHECK(fits_float(type));
  HWY_DYNAMIC_DISPATCH(add_weighted)(type, values, weight, count, sums);
}

}  // namespace sennit::numeric
#endif
