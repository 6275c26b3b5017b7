#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <sennit/sennit.h>

#include "collective/buffers.h"
#include "numeric/types.h"

namespace sennit::comm {

using collective::Operation;
using numeric::Reduction;
using numeric::Type;

/// By their SENNIT_ALGORITHM_ numbers, which never change.
inline constexpr auto kAlgorithmNames = std::to_array<std::string_view>(
    {"auto", "dda-flat", "dda-tree", "direct", "ring", "halving-doubling", "tree", "pairwise",
     "hierarchical", "in-switch"});

enum class Kind : std::uint8_t {
  kRegular,  ///< One of collective::Operation.
  kAllToAllV,
  kDynamic,
  kDispatch,
  kCombine,
  kBarrier,
  kSplit,
};

/// What all ranks must agree on in a call. It travels beside every flag.
struct Signature {
  std::uint64_t count = 0;
  /// The root, or a router's experts a rank.
  std::uint16_t detail = 0;
  Kind kind = Kind::kRegular;
  std::uint8_t operation = 0;
  std::uint8_t algorithm = 0;
  Type type = Type::kUint8;
  Reduction reduction = Reduction::kSum;
  bool fp8 = false;

  bool operator==(const Signature&) const = default;
};
static_assert(sizeof(Signature) == 16);

/// Names the first thing that two ranks disagree on, and what each of them called.
std::string describe_mismatch(int rank, const Signature& own, int peer, const Signature& theirs);

/// The same for a receive and its send, whose signatures hold a count and a type.
std::string describe_p2p_mismatch(int receiver, const Signature& received, int sender,
                                  const Signature& sent);

/// Whether ranks that share a host combine their data there before any of it crosses the network.
enum class ThroughHosts : std::uint8_t { kNever, kIfPossible, kAlways };

/// One rank's arguments to a regular collective.
struct Call {
  Operation operation;
  const std::byte* send;
  std::byte* recv;
  /// As the C API counts: the whole array, or one rank's slice of it.
  std::size_t count;
  Type type = Type::kUint8;
  Reduction reduction = Reduction::kSum;
  int root = 0;
  int algorithm = SENNIT_ALGORITHM_DIRECT;  // The number of a plan.
  bool fp8 = false;
  ThroughHosts through_hosts = ThroughHosts::kIfPossible;
  float* error_feedback = nullptr;
};

inline Signature signature_of(const Call& call) {
  return {call.count,
          static_cast<std::uint16_t>(call.root),
          Kind::kRegular,
          static_cast<std::uint8_t>(call.operation),
          static_cast<std::uint8_t>(call.algorithm),
          call.type,
          call.reduction,
          call.fp8};
}

inline bool averages_integers(const Call& call) {
  return reduces(call.operation) && call.reduction == Reduction::kAverage && is_integer(call.type);
}

/// The part of the whole array that a buffer holds, in bytes.
struct Extent {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct Extents {
  Extent send;
  Extent recv;
};

inline Extents extents_of(const Call& call, int rank, int ranks) {
  const auto bytes = static_cast<std::int64_t>(call.count * size_of(call.type));
  const auto [input, output] =
      collective::extents_of(call.operation, elements_of(call.operation, bytes, ranks),
                             {rank * bytes, bytes}, ranks, rank == call.root);
  const auto extent_of = [](collective::Range range) {
    return Extent{static_cast<std::size_t>(range.offset), static_cast<std::size_t>(range.count)};
  };
  return {extent_of(input), extent_of(output)};
}

inline bool overlap(const void* first, std::size_t first_size, const void* second,
                    std::size_t second_size) {
  const auto one = reinterpret_cast<std::uintptr_t>(first);
  const auto other = reinterpret_cast<std::uintptr_t>(second);
  return first_size > 0 && second_size > 0 && one < other + second_size && other < one + first_size;
}

/// No buffer is this large, and sums of a few such sizes cannot overflow.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 48;

}  // namespace sennit::comm
