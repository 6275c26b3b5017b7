#pragma once

#include "training/pass.h"

namespace sennit::training {

/// Returns the program that takes a rank through its stage's passes. With `is_always_busiest`, the
/// rank has the busiest experts of every layer.
std::unique_ptr<Program> run_passes(const PassSequence& sequence, const ParallelGrid& grid,
                                    Rank rank, bool is_always_busiest = false);

}  // namespace sennit::training
