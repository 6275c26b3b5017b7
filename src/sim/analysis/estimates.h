#pragma once

#include "sim/result.h"

namespace sennit::sim {

/// The paths of the result's figures that are estimated rather than simulated.
std::vector<std::string> estimates_of(const Result& result);

}  // namespace sennit::sim
