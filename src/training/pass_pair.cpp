#include "training/pass_pair.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace sennit::training {
namespace {

struct ExpertBlock {
  std::vector<PassSegment*> compute;  // The segments that have no traffic beside them yet.
  PassSegment* all_to_all = nullptr;
};

/// What follows the last all-to-all is a block with none.
std::vector<ExpertBlock> expert_blocks_of(std::span<std::vector<PassSegment>> pass) {
  std::vector<ExpertBlock> blocks(1);
  for (PassSegment& segment : std::views::join(pass)) {
    if (!segment.traffic) {
      blocks.back().compute.push_back(&segment);
    } else if (segment.traffic->purpose == Purpose::kExpert) {
      blocks.back().all_to_all = &segment;
      blocks.emplace_back();
    }
  }
  return blocks;
}

void move_compute(const ExpertBlock& from, PassSegment* beside) {
  if (beside == nullptr) return;
  for (PassSegment* segment : from.compute) {
    beside->compute += std::exchange(segment->compute, 0);
    if (segment->expert_compute == 0) continue;
    beside->expert_compute += std::exchange(segment->expert_compute, 0);
    beside->load = segment->load;
  }
}

}  // namespace

void overlap_expert_traffic(std::span<std::vector<PassSegment>> forward,
                            std::span<std::vector<PassSegment>> backward) {
  const std::vector<ExpertBlock> ones = expert_blocks_of(forward);
  const std::vector<ExpertBlock> others = expert_blocks_of(backward);
  for (std::size_t index = 0; index < std::min(ones.size(), others.size()); ++index) {
    move_compute(ones[index], others[index].all_to_all);
    move_compute(others[index], ones[index].all_to_all);
  }
}

}  // namespace sennit::training
