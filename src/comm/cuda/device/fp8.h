#pragma once

#include "comm/cuda/device/block.h"
#include "comm/cuda/device/fp8_codec.h"
#include "comm/cuda/device/piece.h"

namespace sennit::comm::cuda {

/// One thread's part in moving one block of 128 values as FP8, with the arithmetic of
/// comm::Fp8Runner. Values stay in registers from the load to the store.
///
/// The team reads the user's buffers in rows of neighbouring packs. A cell holds each block's codes
/// in the order of the threads that own them, and after all the codes, the scales.
template <class Thread, class Format>
class Fp8Tile {
 public:
  static constexpr int kWidth = sizeof(typename Format::Bits);
  static constexpr int kBytes = kFp8Values * kWidth;

  SENNIT_DEVICE Fp8Tile(const Launch& launch, const Move& move, const Piece& piece, int tile)
      : launch_(launch), move_(move), piece_(piece), tile_(tile) {}

  SENNIT_DEVICE void run(const Block<Thread>& block) const {
    // A rank's own share is rounded like everyone else's, so that all get the same bits.
    Share errors{};
    CodedShare coded = takes_from(move_, launch_.context.rank)
                           ? encode_input(errors)
                           : fetch(block.staged_by(first_source(move_)));
    Share values{};
    if (combines(move_)) {
      values = sum(block, coded);
      if (move_.staged) {
        coded = encode_share<Thread>(values);
        // The rank that rounded the sum makes up for it in its next input, which an average
        // divides.
        if (keeps_errors()) add_errors(values, coded, divisor(), errors);
      }
    }
    if (keeps_errors()) store<Single>(feedback(), errors);
    if (move_.staged) stage(block.next_slot(), coded);
    if (move_.output == Move::kNowhere) return;
    if (move_.staged || !combines(move_)) values = decode_share<Thread>(coded);
    store<Format>(launch_.recv + piece_.output, values);
  }

 private:
  static SENNIT_DEVICE int member() { return Thread::index() % kTeam; }

  [[nodiscard]] SENNIT_DEVICE bool keeps_errors() const {
    return launch_.error_feedback != nullptr && takes_from(move_, launch_.context.rank);
  }

  [[nodiscard]] SENNIT_DEVICE std::byte* feedback() const {
    return reinterpret_cast<std::byte*>(launch_.error_feedback + piece_.input / kWidth);
  }

  [[nodiscard]] SENNIT_DEVICE float divisor() const {
    const bool averages = launch_.reduction == numeric::Reduction::kAverage;
    return static_cast<float>(averages ? launch_.context.ranks : 1);
  }

  /// Where value `i` of this thread's share lies in a piece of elements of type `As`.
  template <class As>
  [[nodiscard]] SENNIT_DEVICE int place_of(int i) const {
    constexpr int kRun = kPerPack<Format>;
    const int element = tile_ * kFp8Values + (i / kRun * kTeam + member()) * kRun + i % kRun;
    return element * static_cast<int>(sizeof(typename As::Bits));
  }

  template <class As>
  [[nodiscard]] SENNIT_DEVICE int end() const {
    return piece_.bytes / kWidth * static_cast<int>(sizeof(typename As::Bits));
  }

  template <class As>
  SENNIT_DEVICE Share load(const std::byte* from) const {
    constexpr int kRun = kPerPack<As>;
    std::array<Pack, kShare / kRun> packs;
    SENNIT_UNROLL
    for (int i = 0; i < kShare / kRun; ++i)
      packs[i] = load_pack(from, place_of<As>(i * kRun), end<As>());
    Share values;
    SENNIT_UNROLL
    for (int i = 0; i < kShare; ++i) values[i] = element_of<As>(packs[i / kRun], i % kRun);
    return values;
  }

  template <class As>
  SENNIT_DEVICE void store(std::byte* to, const Share& values) const {
    SENNIT_UNROLL
    for (int first = 0; first < kShare; first += kPerPack<As>) {
      Pack pack{};
      SENNIT_UNROLL
      for (int i = 0; i < kPerPack<As>; ++i) set_part(pack, i, As::narrow(values[first + i]));
      store_pack(to, place_of<As>(first), end<As>(), pack);
    }
  }

  [[nodiscard]] SENNIT_DEVICE int codes_offset() const {
    return move_.cell * launch_.cell_bytes + tile_ * kFp8Values + member() * kShare;
  }

  [[nodiscard]] SENNIT_DEVICE int scale_offset() const {
    return move_.cell * launch_.cell_bytes + launch_.piece_bytes / kWidth +
           tile_ * static_cast<int>(sizeof(float));
  }

  SENNIT_DEVICE CodedShare fetch(const std::byte* slot) const {
    return {load_aligned(slot + codes_offset()),
            Single::widen(reinterpret_cast<const Word*>(slot + scale_offset())->bits)};
  }

  SENNIT_DEVICE void stage(std::byte* slot, const CodedShare& coded) const {
    store_aligned(slot + codes_offset(), coded.codes);
    if (member() == 0)
      reinterpret_cast<Word*>(slot + scale_offset())->bits = Single::narrow(coded.scale);
  }

  SENNIT_DEVICE CodedShare encode_input(Share& errors) const {
    Share values = load<Format>(launch_.send + piece_.input);
    if (keeps_errors()) {
      const Share owed = load<Single>(feedback());
      SENNIT_UNROLL
      for (int i = 0; i < kShare; ++i) values[i] += owed[i];
    }
    const CodedShare coded = encode_share<Thread>(values);
    if (keeps_errors()) add_errors(values, coded, 1, errors);
    return coded;
  }

  static SENNIT_DEVICE void add_errors(const Share& values, const CodedShare& coded, float weight,
                                       Share& errors) {
    const Share rounded = decode_share<Thread>(coded);
    SENNIT_UNROLL
    for (int i = 0; i < kShare; ++i) {
      // One overflow must not spoil every later call.
      const float error = weight * (values[i] - rounded[i]);
      errors[i] += is_finite(error) ? error : 0;
    }
  }

  /// Sums the shares of all ranks, in rank order.
  [[nodiscard]] SENNIT_DEVICE Share sum(const Block<Thread>& block, const CodedShare& own) const {
    std::array<CodedShare, kMaxGpus> shares;
    SENNIT_UNROLL
    for (int rank = 0; rank < kMaxGpus; ++rank) {
      const bool peer = rank < launch_.context.ranks && rank != launch_.context.rank;
      shares[rank] = peer ? fetch(block.staged_by(rank)) : own;
    }
    Share sums = decode_share<Thread>(shares[0]);
    SENNIT_UNROLL
    for (int rank = 1; rank < kMaxGpus; ++rank) {
      if (rank >= launch_.context.ranks) continue;
      const Share values = decode_share<Thread>(shares[rank]);
      SENNIT_UNROLL
      for (int i = 0; i < kShare; ++i) sums[i] += values[i];
    }
    if (launch_.reduction != numeric::Reduction::kAverage) return sums;
    SENNIT_UNROLL
    for (int i = 0; i < kShare; ++i) sums[i] /= divisor();
    return sums;
  }

  const Launch& launch_;
  Move move_;
  Piece piece_;
  int tile_;
};

template <class Thread, class Format>
SENNIT_DEVICE void fp8_phase(const Launch& launch, const Block<Thread>& block, std::int64_t at,
                             int first_move, int moves) {
  using Tile = Fp8Tile<Thread, Format>;
  const int tiles = launch.piece_bytes / Tile::kBytes;
  for (int job = Thread::index() / kTeam; job < moves * tiles; job += Thread::count() / kTeam) {
    const Move move = launch.program.moves[first_move + job / tiles];
    const Piece piece = FixedSlices(launch).piece(move, at);
    const int tile = job % tiles;
    if (tile * Tile::kBytes < piece.bytes) Tile(launch, move, piece, tile).run(block);
  }
}

}  // namespace sennit::comm::cuda
