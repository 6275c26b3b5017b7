#pragma once

#include <vector>

#include "collective/compose.h"
#include "comm/backend.h"
#include "numeric/fp8.h"

namespace sennit::comm {

/// Carries out the FP8 collectives that the composer builds: the codec, the sums in fp32 and the
/// error feedback. The backend moves the blocks.
class Fp8Runner final : private collective::Fp8Listener {
 public:
  /// `strip_blocks` is the most that a rank sends to one other in a strip.
  Fp8Runner(Backend& backend, std::int64_t strip_blocks)
      : backend_(backend), strip_blocks_(strip_blocks) {}

  void run(const Call& call);

 private:
  using Range = collective::Range;

  void need_blocks(std::int64_t blocks) override;
  void encode(Range input, std::int64_t block) override;
  void exchange(Operation operation, std::int64_t blocks) override;
  void sum(std::int64_t blocks) override;
  void encode_sums(Range input) override;
  void store_sums(Range output) override;
  void decode(std::int64_t block, Range output) override;

  void remember_error(std::span<const float> values, const numeric::Fp8Block* blocks, float weight,
                      float* feedback);

  Backend& backend_;
  std::int64_t strip_blocks_;
  const Call* call_ = nullptr;
  std::vector<numeric::Fp8Block> outgoing_;
  std::vector<numeric::Fp8Block> incoming_;
  /// Input on its way to be encoded, and later the sums.
  std::vector<float> values_;
  std::vector<float> decoded_;
};

}  // namespace sennit::comm
