#pragma once

#include <cstdint>

#include "collective/plan.h"

namespace sennit::collective {

/// A rank's memory in a collective, as in MSCCL. Nothing is written through kInput.
enum class Buffer : std::uint8_t { kInput, kOutput, kScratch };

/// An element of a buffer.
struct Location {
  Buffer buffer = Buffer::kInput;
  std::int64_t offset = 0;

  [[nodiscard]] constexpr Location operator+(std::int64_t elements) const {
    return {buffer, offset + elements};
  }
  bool operator==(const Location&) const = default;
};

struct Range {
  std::int64_t offset = 0;
  std::int64_t count = 0;

  [[nodiscard]] constexpr std::int64_t end() const { return offset + count; }
  [[nodiscard]] constexpr bool contains(Range other) const {
    return other.offset >= offset && other.end() <= end();
  }
  bool operator==(const Range&) const = default;
};

/// The parts of the whole array that a rank's input and output hold. A call is in place, as NCCL
/// has it, if both buffers put each element of the array at the same address.
struct Extents {
  Range input;
  Range output;
};

/// `own` is the rank's slice of an array of `elements`.
constexpr Extents extents_of(Operation operation, std::int64_t elements, Range own, int ranks,
                             bool is_root) {
  const Range whole{0, elements};
  const Range whole_at_root = is_root ? whole : Range{};
  switch (operation) {
    case Operation::kReduceScatter:
      return {whole, own};
    case Operation::kAllGather:
      return {own, whole};
    case Operation::kBroadcast:
      return {whole_at_root, whole};
    case Operation::kReduce:
      return {whole, whole_at_root};
    case Operation::kGather:
      return {own, whole_at_root};
    case Operation::kScatter:
      return {whole_at_root, own};
    case Operation::kAllToAll:
      return {whole, {0, ranks * own.count}};
    default:
      return {whole, whole};
  }
}

constexpr Extents extents_of(const Spec& spec, int rank) {
  const Slices slices(spec.elements, spec.ranks);
  return extents_of(spec.operation, spec.elements, {slices.offset(rank), slices.count(rank)},
                    spec.ranks, rank == spec.root);
}

}  // namespace sennit::collective
