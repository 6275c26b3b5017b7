#include "scenario/run_scenario.h"

#include "io/usable_memory.h"
#include "sim/analysis/memory.h"
#include "sim/needs_packets.h"

namespace sennit::scenario {

sim::Result run(const Scenario& scenario, const sim::RunOptions& options) {
  try {
    return sim::run(scenario.simulation, options);
  } catch (const sim::NeedsPackets& refusal) {
    const bool is_named = scenario.simulation.engine_reason.empty();
    sim::Simulation on_packets = scenario.simulation;
    on_packets.engine = sim::Engine::kPacket;
    on_packets.engine_reason = "only packets can answer " + refusal.question();
    if (is_named || estimate_memory(on_packets) > static_cast<double>(usable_memory())) throw;
    return sim::run(on_packets, options);
  }
}

}  // namespace sennit::scenario
