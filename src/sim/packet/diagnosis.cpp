#include "sim/packet/diagnosis.h"

#include <fmt/format.h>

#include "sim/packet/deadlock.h"

namespace sennit::sim::packet {

void diagnose(const Network& network, Tally& tally, Result& result) {
  const World& world = network.world();
  std::vector<std::string>& lines = result.waiting;
  if (const std::vector<PausedQueue> cycle = find_pause_cycle(network); !cycle.empty()) {
    for (const PausedQueue& queue : cycle) {
      result.deadlock.push_back(world.topology.port_name(queue.port));
    }
    lines.push_back(
        fmt::format("PFC {}deadlock in class \"{}\", where each port waits for the next: {} > {}",
                    result.status == Status::kStalled ? "" : "may be in ",
                    world.simulation.switches.classes[cycle.front().traffic_class].name,
                    fmt::join(result.deadlock, " > "), result.deadlock.front()));
  }
  const auto list = [&](const StallCauseSink& report) {
    network.visit_gpus([&](const Gpu& gpu) { gpu.report_unfinished(world, tally, report); });
  };
  explain_stall(world.simulation, list, result);
}

}  // namespace sennit::sim::packet
