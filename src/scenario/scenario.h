#pragma once

#include "scenario/assumptions.h"
#include "scenario/components.h"
#include "scenario/document.h"
#include "scenario/section.h"
#include "sim/simulation.h"

namespace sennit::scenario {

inline constexpr int kFormat = 1;

/// Which engines could run a scenario.
struct Engines {
  bool packet = true;
  bool flow = true;
};

struct Scenario {
  sim::Simulation simulation;
  Value resolved;  // With every default filled in.
  Findings findings;
  std::optional<Prices> prices;  // Each of these two is set only if the scenario has its table.
  std::optional<Failures> failures;
  Engines engines;
};

/// The keys of a scenario's top level, through which all others are reached.
Keys scenario_keys();

/// Throws an InputError that names the file, the line and the key, and says how to fix it. The
/// scenario's plug-ins are added to `registry`.
Scenario read_scenario(const Document& document, Registry registry = built_in_components());

/// Leaves out the jobs and the faults, which need not fit the fabric.
Scenario read_network(const Document& document, Registry registry = built_in_components());

}  // namespace sennit::scenario
