#pragma once

#include <span>
#include <vector>

#include "comm/call.h"

namespace sennit::comm {

/// Moves the data of collectives between ranks. FP8, the dynamic operations and split are written
/// over this alone, and so work wherever the ranks are.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Starts a call. Whatever runs next fails, on every rank, unless all began with this signature.
  virtual void begin(const Signature& signature) = 0;

  virtual void barrier() = 0;

  /// Runs a call in its own precision. The buffers are apart, or in place in NCCL's sense.
  virtual void run(const Call& call) = 0;

  /// Delivers sends[r] to rank r, and fills receives[r] from it. Sizes must match and buffers must
  /// be apart. `longest` is the longest message between any two ranks.
  virtual void all_to_all_v(std::span<const std::span<const std::byte>> sends,
                            std::span<const std::span<std::byte>> receives,
                            std::size_t longest) = 0;

  /// For an all-gather that should not make every pair of many ranks connect.
  [[nodiscard]] int sparse_algorithm() const {
    constexpr int kMaxRanksForOneStep = 16;
    return size() <= kMaxRanksForOneStep ? SENNIT_ALGORITHM_DIRECT
                                         : SENNIT_ALGORITHM_HALVING_DOUBLING;
  }

  /// Every rank's `own`, one after another.
  template <class T>
  std::vector<T> all_gather(std::span<const T> own, int algorithm = SENNIT_ALGORITHM_DIRECT) {
    std::vector<T> all(own.size() * size());
    run({.operation = Operation::kAllGather,
         .send = std::as_bytes(own).data(),
         .recv = std::as_writable_bytes(std::span(all)).data(),
         .count = own.size_bytes(),
         .algorithm = algorithm,
         .through_hosts = algorithm == SENNIT_ALGORITHM_DIRECT ? ThroughHosts::kIfPossible
                                                               : ThroughHosts::kNever});
    return all;
  }
};

}  // namespace sennit::comm
