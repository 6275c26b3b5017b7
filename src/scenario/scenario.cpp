#include "scenario/scenario.h"

#include <fmt/core.h>

#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

constexpr auto kRootKeys =
    words({"format", "include", "seed", "engine", "time_limit", "stall_timeout", "trigger_delay",
           "fabric", "node", "sites", "switch", "transport", "class", "job", "fault", "prices",
           "failures"});

/// Longer than the retries take, so that a dead connection is reported as one.
Duration usual_stall_timeout(const sim::Simulation& simulation) {
  const auto [from, to] = simulation.topology->farthest_gpus();
  const Duration patience = std::visit([](const auto& config) { return config.patience(); },
                                       simulation.transport_between(from, to));
  return std::chrono::ceil<std::chrono::seconds>(std::min<Duration>(patience, 24h) * 5 / 4);
}

/// Before any other key is judged, since a later format will have keys that this one lacks.
void check_format(const Value& root) {
  const Value* format = root.find("format");
  if (format == nullptr || format->as<std::int64_t>() == nullptr ||
      *format->as<std::int64_t>() <= kFormat) {
    return;
  }
  throw InputError(
      format->location(),
      fmt::format("format = {} is newer than this program, which reads format {}; upgrade Sennit",
                  format->brief(), kFormat));
}

/// The commonest keys to lose their table, in a file or a --set.
void refuse_stray_fabric_keys(const Value& root) {
  const auto* members = root.as<Value::Table>();
  if (members == nullptr) return;
  for (const auto& [key, value] : *members) {
    if (!is_fabric_key(key)) continue;
    throw InputError(value.location(),
                     fmt::format(R"({0} is not a setting; did you mean "fabric.{0}"?)", key));
  }
}

void read_work(Section& root, sim::Simulation& simulation) {
  if (root.has("time_limit")) simulation.time_limit = root.duration("time_limit", 1ns);
  simulation.stall_timeout = root.duration("stall_timeout", 1us, usual_stall_timeout(simulation));
  simulation.trigger_delay =
      root.duration("trigger_delay", 1ns, simulation.topology->kind_of({0, 0}).delay);
  read_jobs(root, simulation);
  read_faults(root, simulation);
}

Scenario read(const Document& document, bool with_work) {
  check_format(document.root);
  refuse_stray_fabric_keys(document.root);
  Scenario scenario{.findings = {.inputs = document.inputs}};
  Section root(document.root, "", kRootKeys, scenario.resolved, scenario.findings);
  sim::Simulation& simulation = scenario.simulation;
  root.integer("format", {1, kFormat}, kFormat);
  simulation.seed = root.wide_integer("seed", {0, std::numeric_limits<std::int64_t>::max()}, 1);
  read_fabric(root, simulation);
  read_transport(root, simulation);
  if (root.has("prices")) scenario.prices = read_prices(root);
  if (root.has("failures")) scenario.failures = read_failures(root);
  if (with_work) {
    read_work(root, simulation);
    read_engine(root, document.root, scenario);
  }
  return scenario;
}

}  // namespace

Scenario read_scenario(const Document& document) { return read(document, true); }

Scenario read_network(const Document& document) { return read(document, false); }

}  // namespace sennit::scenario
