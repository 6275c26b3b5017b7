// Times collectives for refit_collectives.py, which asks too often to start a program for each.
//
// Each line of input is "estimate" or "simulate", the operation, the sizes with commas between
// them, and a scenario as JSON whose one job has the placement. The answer is a line of seconds.

#include <iostream>
#include <string>

#include <fmt/format.h>

#include "collective/names.h"
#include "core/strings.h"
#include "scenario/scenario.h"
#include "sim/analysis/cluster.h"
#include "sim/run.h"
#include "workload/lowering_cache.h"

namespace {

using namespace sennit;

std::vector<double> answer(std::string_view line, const Registry& registry) {
  const std::vector<std::string_view> words = split(line, '\t');
  const auto* operation = std::ranges::find(collective::kOperations, words.at(1),
                                            [](collective::Operation each) { return name(each); });
  if (operation == collective::kOperations.end()) throw InputError("there is no such operation");
  const auto simulation_of = [&](Bytes size) {
    const std::array settings = {fmt::format("job.0.op={}", words[1]),
                                 fmt::format("job.0.size={}B", size)};
    return read_scenario(scenario::Document::parse({"input", words.at(3)}, ".", settings), registry)
        .simulation;
  };
  const sim::Simulation simulation = simulation_of(1);
  const sim::Placement& placement = simulation.jobs[0].placement;
  workload::LoweringCache cache(sim::cluster_of(simulation, placement, registry));

  std::vector<double> seconds;
  for (const std::string_view word : split(words[2], ',')) {
    const Bytes size = to_integer(word).value();
    seconds.push_back(to_seconds(
        words[0] == "simulate"
            ? sim::run(simulation_of(size)).jobs[0].time.value()
            : cache.lower({.operation = *operation, .size = size}, {.size = placement.size()})
                  .estimate));
  }
  return seconds;
}

}  // namespace

int main() try {
  const Registry registry = scenario::built_in_components();
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << fmt::format("{}\n", fmt::join(answer(line, registry), " ")) << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
