#pragma once

#include <string_view>

#include "scenario/section.h"
#include "sim/simulation.h"

namespace sennit::scenario {

/// A placement that begins with this word numbers the GPUs after a shuffle of the nodes.
inline constexpr std::string_view kScattered = "scattered";

/// Reads a job's `placement`, once the fabric and the seed have been read.
sim::Placement read_placement(Section& job, const sim::Simulation& simulation);

}  // namespace sennit::scenario
