#pragma once

#include <span>
#include <vector>

#include "training/pass_segment.h"

namespace sennit::training {

/// Overlaps a forward and a backward pass, as DualPipe does. Each is a run of blocks of compute
/// with an all-to-all after each. While one pass's tokens travel, the other pass computes its
/// block. Weight gradients can run beside either all-to-all, so the two share the blocks evenly.
void overlap_expert_traffic(std::span<std::vector<PassSegment>> forward,
                            std::span<std::vector<PassSegment>> backward);

}  // namespace sennit::training
