#include "collective/checker/symbols.h"

#include <bit>
#include <functional>

#include "collective/checker.h"
#include "core/check.h"

namespace sennit::collective::checker {
namespace {

constexpr std::uint64_t rank_bit(std::int64_t rank) { return std::uint64_t{1} << rank; }

void check_symbol(int rank, const Symbol& held, const Symbol& wanted) {
  const std::int64_t element = wanted.element;
  require(held.element == element, "rank {} holds something else in the place of element {}", rank,
          element);
  require(held.counted_twice == Symbol::kNone, "rank {} counts rank {}'s element {} twice", rank,
          held.counted_twice, element);
  const std::uint64_t missing = wanted.ranks & ~held.ranks;
  require(held.ranks == wanted.ranks, "rank {} {} rank {}'s element {}", rank,
          missing != 0 ? "lacks" : "should not hold",
          std::countr_zero(missing != 0 ? missing : held.ranks ^ wanted.ranks), element);
}

}  // namespace

Symbol operator+(const Symbol& left, const Symbol& right) {
  const std::uint64_t both = left.ranks & right.ranks;
  return {left.element == right.element ? left.element : Symbol::kNone, left.ranks | right.ranks,
          both != 0 ? std::countr_zero(both) : std::max(left.counted_twice, right.counted_twice),
          left.divisor == right.divisor ? left.divisor : Symbol::kNone,
          std::max(left.roundings, right.roundings)};
}

Symbol operator/(Symbol sum, int divisor) {
  // Any divisor beyond the rank count is as wrong as any other.
  sum.divisor = std::clamp<std::int64_t>(sum.divisor * divisor, Symbol::kNone, INT32_MAX);
  return sum;
}

Cells part_of(Cells cells, std::int64_t offset, std::int64_t count) {
  if (count == 0) return {};
  require(offset >= 0 && count > 0 && count <= std::ssize(cells) - offset,
          "a rank reaches outside its buffer");
  return cells.subspan(offset, count);
}

bool overlap(Cells one, Cells other) {
  const std::less<const Cell*> before;
  return !one.empty() && !other.empty() && before(one.data(), other.data() + other.size()) &&
         before(other.data(), one.data() + one.size());
}

void copy_values(Cells from, Cells to) {
  require(!overlap(from, to), "a rank copies a range onto itself");
  for (std::size_t i = 0; i < from.size(); ++i) to[i].value = from[i].value;
}

Cells RankMemory::to_read(Location location, std::int64_t count) {
  const std::array<Cells, 3> buffers = {operands.input, operands.output, scratch};
  return part_of(buffers[static_cast<std::size_t>(location.buffer)], location.offset, count);
}

Cells RankMemory::to_write(Location location, std::int64_t count) {
  require(location.buffer != Buffer::kInput, "a rank writes to its input");
  return to_read(location, count);
}

Problem::Problem(Operation operation, int ranks, std::int64_t elements, int root, bool in_place)
    : spec_{operation, nullptr, ranks, elements, root}, slices_(elements, ranks), memory_(ranks) {
  CHECK(ranks <= kMaxCheckedRanks);
  for (int rank = 0; rank < ranks; ++rank) {
    const auto [input, output] = extents_of(spec_, rank);
    const std::int64_t output_start = (in_place ? 0 : elements) + output.offset;
    memory_[rank].resize(std::max(input.end(), output_start + output.count));
    const Operands& operands =
        operands_.emplace_back(Operands{part_of(memory_[rank], input.offset, input.count),
                                        part_of(memory_[rank], output_start, output.count)});
    for (std::int64_t i = 0; i < input.count; ++i) {
      operands.input[i].value = {input.offset + i, rank_bit(rank)};
    }
  }
}

Symbol Problem::wanted(int rank, std::int64_t index) const {
  if (spec_.operation == Operation::kAllToAll) {
    return {slices_.offset(rank) + index % slices_.count(rank),
            rank_bit(index / slices_.count(rank))};
  }
  const std::int64_t element = extents_of(spec_, rank).output.offset + index;
  if (reduces(spec_.operation)) {
    return {element, ~std::uint64_t{0} >> (kMaxCheckedRanks - spec_.ranks)};
  }
  if (spec_.operation == Operation::kBroadcast || spec_.operation == Operation::kScatter) {
    return {element, rank_bit(spec_.root)};
  }
  int owner = 0;
  while (slices_.offset(owner + 1) <= element) ++owner;
  return {element, rank_bit(owner)};
}

void Problem::check_outputs(bool averages, int max_roundings) const {
  const int divisor = reduces(spec_.operation) ? spec_.ranks : 1;
  for (int rank = 0; rank < spec_.ranks; ++rank) {
    const Cells output = operands_[rank].output;
    for (std::int64_t index = 0; index < std::ssize(output); ++index) {
      const Symbol& held = output[index].value;
      check_symbol(rank, held, wanted(rank, index));
      require(!averages || held.divisor == divisor,
              "rank {} does not divide the average of element {} by {}", rank, held.element,
              divisor);
      require(held.roundings <= max_roundings, "rank {} has element {} rounded {} times", rank,
              held.element, held.roundings);
    }
  }
}

}  // namespace sennit::collective::checker
