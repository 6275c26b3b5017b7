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

/// Two layers may differ in their loads, so it is the busiest GPU's time that is shared.
void even_out(PassSegment& one, PassSegment& other) {
  one.compute = other.compute = (one.compute + other.compute) / 2;
  const double experts =
      (one.expert_compute * one.load.peak + other.expert_compute * other.load.peak) / 2;
  one.expert_compute = experts / one.load.peak;
  other.expert_compute = experts / other.load.peak;
}

}  // namespace

void overlap_expert_traffic(std::span<std::vector<PassSegment>> forward,
                            std::span<std::vector<PassSegment>> backward) {
  const std::vector<ExpertBlock> ones = expert_blocks_of(forward);
  const std::vector<ExpertBlock> others = expert_blocks_of(backward);
  for (std::size_t index = 0; index < std::min(ones.size(), others.size()); ++index) {
    PassSegment* one = ones[index].all_to_all;
    PassSegment* other = others[index].all_to_all;
    move_compute(ones[index], other);
    move_compute(others[index], one);
    if (one != nullptr && other != nullptr) even_out(*one, *other);
  }
}

}  // namespace sennit::training
