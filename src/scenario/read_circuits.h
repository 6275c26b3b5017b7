#pragma once

#include "scenario/section.h"
#include "sim/simulation.h"

namespace sennit::scenario {

/// Reads [fabric] when its kind is "optical".
void read_circuit_fabric(Section& fabric, sim::Simulation& simulation);

/// Refuses any other setting of the scenario that circuit switches cannot honour.
void check_circuit_scenario(const Section& root, const sim::Simulation& simulation);

}  // namespace sennit::scenario
