#pragma once

#include <span>
#include <vector>

#include <sennit/sennit.hpp>

#include "cli/bench_data.h"
#include "cli/bench_flags.h"

namespace sennit::cli {

struct BenchMeasurement {
  /// The mean time of one call.
  double seconds;
  /// The wrong elements, summed over all ranks and checked iterations.
  std::int64_t wrong;
};

/// One rank's part in `sennit bench`.
class BenchRank {
 public:
  BenchRank(const Comm& comm, const BenchFlags& flags, const BenchPlan& plan);

  /// All ranks must call this together. Input is rewritten before each call, since input that never
  /// changes stays in its readers' caches and flatters the result.
  BenchMeasurement measure(const comm::Call& shape, bool in_place);

 private:
  std::byte* allocate(std::size_t size);
  [[nodiscard]] Request start(const comm::Call& call) const;
  [[nodiscard]] double time_of(std::span<const comm::Call> calls) const;
  [[nodiscard]] BenchMeasurement over_all_ranks(BenchMeasurement own) const;

  const Comm& comm_;
  const BenchFlags& flags_;
  const BenchPlan& plan_;
  std::vector<std::vector<std::byte>> ordinary_buffers_;
  std::vector<Comm::Buffer> shared_buffers_;
  /// There are two buffers for each aggregated call.
  std::vector<std::pair<std::byte*, std::byte*>> buffers_;
};

/// Returns the size of the whole array, as nccl-tests counts it.
std::size_t bench_bytes(const comm::Call& call, int ranks);

}  // namespace sennit::cli
