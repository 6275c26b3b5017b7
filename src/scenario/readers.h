#pragma once

#include "scenario/keys.h"
#include "scenario/scenario.h"

// Each reads its own tables of `root` into `simulation`, and may rely on those above it.
namespace sennit::scenario {

/// Reads [fabric], [node] and the layout of [sites].
void read_fabric(Section& root, sim::Simulation& simulation);

/// Reads [transport], [switch] and [[class]]. Returns a choice that only packets can answer, if
/// any.
std::optional<std::string> read_transport(Section& root, sim::Simulation& simulation);

/// Reads [[job]].
void read_jobs(Section& root, sim::Simulation& simulation);

/// Reads [[fault]].
void read_faults(Section& root, sim::Simulation& simulation);

/// Chooses the engine, from all that has been read, the keys that were `written`, and what
/// read_transport() returned.
void read_engine(Section& root, const Value& written, std::optional<std::string> question,
                 Scenario& scenario);

// The keys of the top level's tables, each of which stands beside its reader.
Keys fabric_keys();
Keys node_keys();
Keys software_keys();
Keys sites_keys();
Keys switch_keys();
Keys transport_keys();
Keys class_keys();
Keys job_keys();
Keys fault_keys();
Keys prices_keys();
Keys failures_keys();

inline constexpr auto kEngineNames = words({"packet", "flow", "auto"});

}  // namespace sennit::scenario
