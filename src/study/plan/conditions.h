#pragma once

#include <string>
#include <vector>

#include "scenario/document.h"
#include "sim/simulation.h"

// The untidy conditions in which a fabric is judged.
namespace sennit::study {

/// Gives every job its GPUs in the seed's scattered order of nodes.
scenario::Document scattered(scenario::Document document);

/// The parts that are down: one switch of each tier above the leaves, and an uplink of the first
/// leaf that leads to another switch. A fabric of one tier has none that it could do without.
std::vector<std::string> standing_faults(const fabric::Topology& topology);

/// Takes those parts down, and starts the jobs once routing has reconverged.
void add_standing_faults(sim::Simulation& simulation);

}  // namespace sennit::study
