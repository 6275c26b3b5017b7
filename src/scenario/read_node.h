#pragma once

#include "scenario/section.h"
#include "sim/simulation.h"

namespace sennit::scenario {

/// The GPUs of presets/gpus/.
std::span<const std::string_view> gpu_names();

/// The node of one of gpu_names().
workload::Node preset_node(std::string_view gpu);

/// Reads [node]. It comes before the fabric, whose rails depend on the size of a node.
void read_node(Section& root, sim::Simulation& simulation);

/// Refuses a fabric that does not hold a whole number of nodes.
void check_whole_nodes(Section& root, const sim::Simulation& simulation);

}  // namespace sennit::scenario
