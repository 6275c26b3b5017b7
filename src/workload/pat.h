#pragma once

#include "sennit/plugin/algorithm.hpp"

namespace sennit::workload {

/// The messages of NCCL's parallel aggregated trees (Jeaugey, 2025), for an all-gather or a
/// reduce-scatter. Its slices are not neighbours in the array, so only its peers and counts are
/// meaningful, and it is in no registry.
const collective::Algorithm& pat_algorithm();

}  // namespace sennit::workload
