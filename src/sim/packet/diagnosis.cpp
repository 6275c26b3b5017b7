#include "sim/packet/diagnosis.h"

#include <fmt/format.h>

#include "sim/packet/deadlock.h"

namespace sennit::sim::packet {

void diagnose(const Regions& regions, RunStats& stats, Result& result) {
  const Environment& env = regions.env();
  std::vector<std::string>& lines = result.waiting;
  if (const std::vector<PausedQueue> cycle = find_pause_cycle(regions); !cycle.empty()) {
    for (const PausedQueue& queue : cycle) {
      result.deadlock.push_back(env.topology.port_name(queue.port));
    }
    lines.push_back(
        fmt::format("PFC {}deadlock in class \"{}\", where each port waits for the next: {} > {}",
                    result.status == Status::kStalled ? "" : "may be in ",
                    env.simulation.switches.classes[cycle.front().traffic_class].name,
                    fmt::join(result.deadlock, " > "), result.deadlock.front()));
  }
  const auto list = [&](const StallCauseSink& report) {
    regions.visit_gpus([&](const Gpu& gpu) { gpu.report_unfinished(env, stats, report); });
  };
  explain_stall(env.simulation, list, result);
}

}  // namespace sennit::sim::packet
