#include "cli/bench_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/random.h"
#include "numeric/reduce.h"

namespace sennit::cli {
namespace {

using comm::Operation;
using comm::Reduction;
using comm::Type;

/// The period is prime, so that a slice at the wrong offset is caught.
constexpr std::size_t kPeriod = 4099;

/// Sums and products stay below 128 for any number of ranks.
double input_value(Reduction reduction, int rank, int ranks, std::size_t index) {
  const auto below = [&](int bound) {
    return static_cast<int>(to_range(hash_of(index, rank), bound));
  };
  if (reduction == Reduction::kMin || reduction == Reduction::kMax) return below(128);
  if (reduction != Reduction::kProduct) return below(127 / ranks + 1);
  return (index + rank) % ranks < 3 ? 1 + below(5) : 1;
}

double combined(Reduction reduction, double left, double right) {
  if (reduction == Reduction::kProduct) return left * right;
  if (reduction == Reduction::kMax) return std::max(left, right);
  return reduction == Reduction::kMin ? std::min(left, right) : left + right;
}

void write_value(Type type, double value, std::byte* to) {
  const auto single = static_cast<float>(value);
  if (fits_float(type)) return narrow(type, &single, 1, to);
  const auto write = [to](auto typed) { std::memcpy(to, &typed, sizeof typed); };
  if (type == Type::kFloat64) return write(value);
  if (size_of(type) == 1) return write(static_cast<std::int8_t>(value));
  size_of(type) == 4 ? write(static_cast<std::int32_t>(value))
                     : write(static_cast<std::int64_t>(value));
}

std::int64_t count_far_off(Type type, const std::byte* got, const std::byte* expected,
                           std::size_t count) {
  // Each of FP8's two roundings moves a value by up to a sixteenth.
  constexpr float kTolerance = 0.14F;
  std::vector<float> values(2 * count);
  widen(type, got, count, values.data());
  widen(type, expected, count, &values[count]);
  std::int64_t wrong = 0;
  for (std::size_t i = 0; i < count; ++i) {
    wrong += std::abs(values[i] - values[count + i]) <= kTolerance * values[count + i] ? 0 : 1;
  }
  return wrong;
}

/// Calls visit(elements done, place in the period, elements) for each stretch within one period.
template <class Visit>
void for_each_stretch(std::size_t start, std::size_t count, Visit visit) {
  for (std::size_t done = 0; done < count;) {
    const std::size_t place = (start + done) % kPeriod;
    const std::size_t length = std::min(count - done, kPeriod - place);
    visit(done, place, length);
    done += length;
  }
}

}  // namespace

BenchData::BenchData(Type type, Reduction reduction, int rank, int ranks)
    : type_(type),
      rank_(rank),
      inputs_(ranks, Period(kPeriod * size_of(type))),
      reduced_(inputs_[0]) {
  for (std::size_t index = 0; index < kPeriod; ++index) {
    double total = 0;
    for (int from = 0; from < ranks; ++from) {
      const double value = input_value(reduction, from, ranks, index);
      write_value(type, value, &inputs_[from][index * size_of(type)]);
      total = from == 0 ? value : combined(reduction, total, value);
    }
    write_value(type, reduction == Reduction::kAverage ? total / ranks : total,
                &reduced_[index * size_of(type)]);
  }
}

void BenchData::fill_input(const comm::Call& call, std::byte* input, int shift) const {
  const std::size_t width = size_of(type_);
  const comm::Extent extent = extents_of(call, rank_, static_cast<int>(inputs_.size())).send;
  for_each_stretch(extent.offset / width + shift, extent.size / width,
                   [&](std::size_t done, std::size_t place, std::size_t length) {
                     std::memcpy(input + done * width, &inputs_[rank_][place * width],
                                 length * width);
                   });
}

std::int64_t BenchData::count_wrong(const comm::Call& call, int shift) const {
  const std::size_t width = size_of(type_);
  const comm::Extent extent = extents_of(call, rank_, static_cast<int>(inputs_.size())).recv;
  if (extent.size == 0) return 0;
  if (extent.size == call.count * width) {
    const Period& expected = reduces(call.operation) ? reduced_ : inputs_[call.root];
    return count_wrong(call, call.recv, call.count, expected, extent.offset / width + shift);
  }
  std::int64_t wrong = 0;
  for (std::size_t from = 0; from < inputs_.size(); ++from) {
    const std::size_t slice = call.operation == Operation::kAllToAll ? rank_ : from;
    wrong += count_wrong(call, call.recv + from * call.count * width, call.count, inputs_[from],
                         slice * call.count + shift);
  }
  return wrong;
}

std::int64_t BenchData::count_wrong(const comm::Call& call, const std::byte* output,
                                    std::size_t count, const Period& expected,
                                    std::size_t start) const {
  const std::size_t width = size_of(type_);
  std::int64_t wrong = 0;
  for_each_stretch(start, count, [&](std::size_t done, std::size_t place, std::size_t length) {
    const std::byte* got = output + done * width;
    const std::byte* wanted = &expected[place * width];
    if (std::memcmp(got, wanted, length * width) == 0) return;
    if (call.fp8) {
      wrong += count_far_off(type_, got, wanted, length);
      return;
    }
    for (std::size_t at = 0; at < length * width; at += width) {
      wrong += std::memcmp(got + at, wanted + at, width) == 0 ? 0 : 1;
    }
  });
  return wrong;
}

}  // namespace sennit::cli
