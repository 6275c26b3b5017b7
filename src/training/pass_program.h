#pragma once

#include "training/pass.h"

namespace sennit::training {

/// Returns the program that takes a rank through its stage's passes. `load` is the load of the
/// rank's experts, relative to the mean.
std::unique_ptr<Program> run_passes(const PassSequence& sequence, const ParallelGrid& grid,
                                    Rank rank, double load = 1);

}  // namespace sennit::training
