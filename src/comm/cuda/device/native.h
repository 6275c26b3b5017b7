#pragma once

#include <type_traits>

#include "comm/cuda/device/block.h"
#include "comm/cuda/device/pack.h"
#include "comm/cuda/device/piece.h"

// Moves in the data's own precision, with the arithmetic of numeric::reduce.
namespace sennit::comm::cuda {

/// A thread has this many loads in flight while it copies.
inline constexpr int kCopyDepth = 4;
inline constexpr int kTeamBytes = kTeam * kPackBytes;
inline constexpr int kCopyTileBytes = kCopyDepth * kTeamBytes;

/// One thread's share of the tile that begins at `tile`. Either destination may be null.
SENNIT_DEVICE void copy_tile(const std::byte* from, std::byte* slot, std::byte* out, int tile,
                             int member, int end) {
  const int first = tile + member * kPackBytes;
  if (tile + kCopyTileBytes > end || (address_of(from) | address_of(out)) % kPackBytes != 0) {
    for (int at = first; at < end && at < tile + kCopyTileBytes; at += kTeamBytes) {
      const Pack pack = load_pack(from, at, end);
      if (slot != nullptr) store_aligned(slot + at, pack);
      if (out != nullptr) store_pack(out, at, end, pack);
    }
    return;
  }
  std::array<Pack, kCopyDepth> packs;
  SENNIT_UNROLL
  for (int i = 0; i < kCopyDepth; ++i) packs[i] = load_aligned(from + first + i * kTeamBytes);
  SENNIT_UNROLL
  for (int i = 0; i < kCopyDepth; ++i) {
    if (slot != nullptr) store_aligned(slot + first + i * kTeamBytes, packs[i]);
    if (out != nullptr) store_aligned(out + first + i * kTeamBytes, packs[i]);
  }
}

/// Teams share out the tiles of all the moves, so that short ones wait for their peers together.
template <class Thread, class Slices>
SENNIT_DEVICE void copy_phase(const Launch& launch, const Block<Thread>& block,
                              const Slices& slices, std::int64_t at, int first_move, int moves) {
  const int tiles = (slices.piece_bytes() + kCopyTileBytes - 1) / kCopyTileBytes;
  for (int job = Thread::index() / kTeam; job < moves * tiles; job += Thread::count() / kTeam) {
    const Move move = launch.program.moves[first_move + job / tiles];
    const Piece piece = slices.piece(move, at);
    const int tile = job % tiles * kCopyTileBytes;
    if (tile >= piece.bytes) continue;
    const int cell = move.cell * launch.cell_bytes;
    copy_tile(takes_from(move, launch.context.rank) ? launch.send + piece.input
                                                    : block.staged_by(first_source(move)) + cell,
              move.staged ? block.next_slot() + cell : nullptr,
              move.output == Move::kNowhere ? nullptr : launch.recv + piece.output, tile,
              Thread::index() % kTeam, piece.bytes);
  }
}

template <class Value>
SENNIT_DEVICE Value combine(numeric::Reduction reduction, Value left, Value right) {
  if (reduction == numeric::Reduction::kProduct) {
    // Integer products wrap.
    using Factor = std::conditional_t<std::is_floating_point_v<Value>, Value, std::uint64_t>;
    const Factor product = static_cast<Factor>(left) * static_cast<Factor>(right);
    return static_cast<Value>(product);
  }
  const bool nan = right != right;  // NOLINT(misc-redundant-expression)
  const bool better = reduction == numeric::Reduction::kMax ? right > left : right < left;
  return better || nan ? right : left;
}

using RankPacks = std::array<Pack, kMaxGpus>;

/// Combines the move's sources in rank order, and divides by `divisor` unless that is 1.
template <class Format>
SENNIT_DEVICE Pack fold(const RankPacks& packs, const Move& move, numeric::Reduction reduction,
                        int divisor) {
  using Value = typename Format::Value;
  constexpr int kCount = kPerPack<Format>;
  const bool adds =
      reduction == numeric::Reduction::kSum || reduction == numeric::Reduction::kAverage;
  std::array<Value, kCount> totals{};
  bool begun = false;
  SENNIT_UNROLL
  for (int rank = 0; rank < kMaxGpus; ++rank) {
    if (!takes_from(move, rank)) continue;
    if (!begun) {
      SENNIT_UNROLL
      for (int i = 0; i < kCount; ++i) totals[i] = element_of<Format>(packs[rank], i);
    } else if (adds) {
      SENNIT_UNROLL
      for (int i = 0; i < kCount; ++i) totals[i] += element_of<Format>(packs[rank], i);
    } else {
      SENNIT_UNROLL
      for (int i = 0; i < kCount; ++i)
        totals[i] = combine(reduction, totals[i], element_of<Format>(packs[rank], i));
    }
    begun = true;
  }
  if (divisor != 1) {
    SENNIT_UNROLL
    for (int i = 0; i < kCount; ++i) totals[i] /= static_cast<Value>(divisor);
  }
  Pack result{};
  SENNIT_UNROLL
  for (int i = 0; i < kCount; ++i) set_part(result, i, Format::narrow(totals[i]));
  return result;
}

template <class Thread>
SENNIT_DEVICE Pack fold_any(numeric::Type type, const RankPacks& packs, const Move& move,
                            numeric::Reduction reduction, int divisor) {
  using numeric::Type;
  switch (type) {
    case Type::kInt8:
      return fold<Integer<std::int8_t, int>>(packs, move, reduction, divisor);
    case Type::kUint8:
      return fold<Integer<std::uint8_t, int>>(packs, move, reduction, divisor);
    case Type::kInt32:
      return fold<Integer<std::int32_t, std::int64_t>>(packs, move, reduction, divisor);
    case Type::kUint32:
      return fold<Integer<std::uint32_t, std::int64_t>>(packs, move, reduction, divisor);
    case Type::kInt64:
      return fold<Integer<std::int64_t, __int128_t>>(packs, move, reduction, divisor);
    case Type::kUint64:
      return fold<Integer<std::uint64_t, __int128_t>>(packs, move, reduction, divisor);
    case Type::kFloat16:
      return fold<Half<Thread>>(packs, move, reduction, divisor);
    case Type::kFloat32:
      return fold<Single>(packs, move, reduction, divisor);
    case Type::kFloat64:
      return fold<Double>(packs, move, reduction, divisor);
    default:
      return fold<Bf16>(packs, move, reduction, divisor);
  }
}

template <class Thread>
SENNIT_DEVICE void reduce_phase(const Launch& launch, const Block<Thread>& block, const Move& move,
                                const Piece& piece) {
  const int cell = move.cell * launch.cell_bytes;
  // A ring's partial sums have no output, and are not divided.
  const bool last = move.output != Move::kNowhere;
  const int divisor =
      last && launch.reduction == numeric::Reduction::kAverage ? launch.context.ranks : 1;
  for (int at = Thread::index() * kPackBytes; at < piece.bytes;
       at += Thread::count() * kPackBytes) {
    // Every load starts before any is needed.
    RankPacks packs{};
    SENNIT_UNROLL
    for (int rank = 0; rank < kMaxGpus; ++rank) {
      if (takes_from(move, rank) && rank != launch.context.rank)
        packs[rank] = load_aligned(block.staged_by(rank) + cell + at);
    }
    const Pack own = load_pack(launch.send + piece.input, at, piece.bytes);
    SENNIT_UNROLL
    for (int rank = 0; rank < kMaxGpus; ++rank) {
      // An assignment would become an indexed one, and move the array out of registers.
      packs[rank].low |= rank == launch.context.rank ? own.low : 0;
      packs[rank].high |= rank == launch.context.rank ? own.high : 0;
    }

    const Pack result = fold_any<Thread>(launch.type, packs, move, launch.reduction, divisor);
    if (move.staged) store_aligned(block.next_slot() + cell + at, result);
    if (last) store_pack(launch.recv + piece.output, at, piece.bytes, result);
  }
}

}  // namespace sennit::comm::cuda
