#pragma once

#include "training/pass.h"

namespace sennit::training {

/// Takes a rank through its stage's passes. `load` is that of its experts, against the mean.
std::unique_ptr<Program> run_passes(const Timetable& timetable, const Grid& grid, Rank rank,
                                    double load = 1);

}  // namespace sennit::training
