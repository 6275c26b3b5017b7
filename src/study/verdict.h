#pragma once

#include "study/comparison.h"

namespace sennit::study {

/// Sorts designs that have run into contests by their faults, and ranks each contest.
void judge(Comparison& comparison);

}  // namespace sennit::study
