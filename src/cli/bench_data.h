#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "comm/call.h"

namespace sennit::cli {

/// Inputs for `sennit bench`, and the results that they must give. The values are small whole
/// numbers, exact in every type. Each iteration passes a new `shift`, which rotates them, so that a
/// stale result is caught.
class BenchData {
 public:
  BenchData(comm::Type type, comm::Reduction reduction, int rank, int ranks);

  void fill_input(const comm::Call& call, std::byte* input, int shift) const;

  /// How many elements of the call's output are wrong, beyond what FP8 may lose if it is used.
  [[nodiscard]] std::int64_t count_wrong(const comm::Call& call, int shift) const;

 private:
  /// The data is periodic, so only one period is stored.
  using Period = std::vector<std::byte>;

  [[nodiscard]] std::int64_t count_wrong(const comm::Call& call, const std::byte* output,
                                         std::size_t count, const Period& expected,
                                         std::size_t start) const;

  comm::Type type_;
  int rank_;
  std::vector<Period> inputs_;
  Period reduced_;
};

}  // namespace sennit::cli
