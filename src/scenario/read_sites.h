#pragma once

#include "fabric/clos_shape.h"
#include "scenario/read_switches.h"

// The [sites] table is read in three parts, as what each part needs becomes known.
namespace sennit::scenario {

/// Returns 1 if there is no [sites] table.
int read_site_count(Section& root);

/// Joins copies of `site`, or returns a plain Clos if there is only one site.
std::shared_ptr<const fabric::Topology> read_sites(Section& root, fabric::ClosShape site);

/// Reads the long-haul ports' buffers and ECN marking, once the other switches are configured.
void read_borders(Section& root, const TransportTraits& traits, sim::Simulation& simulation);

}  // namespace sennit::scenario
