#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/usable_memory.h"
#include "scenario/read_circuits.h"
#include "scenario/readers.h"
#include "sim/analysis/memory.h"

namespace sennit::scenario {
namespace {

/// The packet engine takes about ten seconds of one core over this many.
constexpr double kMaxPacketsUnasked = 25e6;

constexpr double kHeavyLoss = 0.05;

/// Calls `visit` with the path, the row and the value of each key that is present, table by table.
template <class Visit>
void visit_settings(const Value& value, const std::string& path, Keys keys,
                    const Registry& registry, const Visit& visit) {
  if (const auto* items = value.as<Value::Array>()) {
    for (std::size_t index = 0; index < items->size(); ++index) {
      visit_settings((*items)[index], fmt::format("{}{}.", path, index), keys, registry, visit);
    }
  }
  if (value.as<Value::Table>() == nullptr) return;
  const std::vector<OfferedKey> offered = offered_keys(keys, registry);
  for (const auto& [name, member] : *value.as<Value::Table>()) {
    const auto row =
        std::ranges::find(offered, name, [](const OfferedKey& of) { return of.key->name; });
    if (row == offered.end()) continue;
    visit(path + name, *row->key, member);
    if (const auto* table = std::get_if<Key::Table>(&row->key->type)) {
      visit_settings(member, path + name + '.', keys_of(*table), registry, visit);
    }
  }
}

/// A setting that the flow engine does not honour.
struct PacketSetting {
  std::string path;
  const Value* value;
  bool is_transient;
};

std::vector<PacketSetting> packet_settings(const Value& root, const Registry& registry,
                                           const sim::Simulation& simulation) {
  std::vector<PacketSetting> found;
  visit_settings(root, "", scenario_keys(), registry,
                 [&](const std::string& path, const Key& key, const Value& value) {
                   using enum Key::Engines;
                   // With one site, no key of [sites] applies on either engine.
                   if (simulation.topology->site_count() == 1 && path.starts_with("sites.")) return;
                   const bool is_on = value.as<bool>() != nullptr && *value.as<bool>();
                   if (key.engines == kPacket || key.engines == kPacketTransient ||
                       (key.engines == kPacketIfOn && is_on)) {
                     found.push_back({path, &value, key.engines == kPacketTransient});
                   }
                 });
  return found;
}

/// The first thing that asks something of queues.
std::optional<std::string> packet_question(std::span<const PacketSetting> settings,
                                           const sim::Simulation& simulation) {
  for (const fabric::Fault& fault : simulation.faults) {
    if (fault.kind == fabric::Fault::Kind::kPauseStorm) return "a pause storm";
  }
  const auto first = std::ranges::find(settings, false, &PacketSetting::is_transient);
  return first == settings.end() ? std::nullopt : std::optional(first->path);
}

/// With less than a round trip of buffer, senders cannot keep a long link full.
void warn_of_shallow_border(const Value& root, Scenario& scenario) {
  const sim::Simulation& simulation = scenario.simulation;
  for (const auto& [kind, port] : simulation.switches.long_haul) {
    const fabric::LinkKind& link = simulation.topology->link_kinds()[kind];
    const Bytes in_flight = bytes_in(2 * link.delay, link.rate);
    if (port.buffer >= in_flight) continue;
    const Value& buffer = *root.find("sites")->find("buffer");
    scenario.findings.warnings.push_back(fmt::format(
        "{}: sites.buffer = {} is less than the {} that a port has in flight, and the flow engine "
        "has no queues to overflow; write engine = \"packet\" to see what that costs",
        to_string(buffer.location()), buffer.brief(), format_bytes(in_flight)));
    return;
  }
}

void warn_of_flow_limits(const Value& root, std::vector<PacketSetting> transients,
                         const FluidGaps& gaps, Scenario& scenario) {
  warn_of_shallow_border(root, scenario);
  const Value* transport = root.find("transport");
  for (const std::string_view key : gaps.left_out) {
    const Value* value = transport != nullptr ? transport->find(key) : nullptr;
    if (value == nullptr) continue;
    transients.insert(transients.begin(), {fmt::format("transport.{}", key), value, true});
  }
  for (const PacketSetting& setting : transients) {
    scenario.findings.warnings.push_back(
        fmt::format("{}: {} = {} is not applied: the flow engine models the usual "
                    "behaviour alone; write engine = \"packet\" to see its effect",
                    to_string(setting.value->location()), setting.path, setting.value->brief()));
  }
  for (const fabric::Fault& fault : scenario.simulation.faults) {
    if (fault.probability < kHeavyLoss || fault.probability == 1) continue;
    scenario.findings.warnings.push_back(
        fmt::format("{} loses so much that timeouts may double or retries run out, which the flow "
                    "engine leaves out; write engine = \"packet\"",
                    fault.target));
  }
  for (const sim::Job& job : scenario.simulation.jobs) {
    if (!job.sla.latency) continue;
    scenario.findings.warnings.push_back(
        fmt::format("{} promises a latency, and the flow engine has no queues, so it will look "
                    "better than it is",
                    job.name));
  }
}

void erase_values(Value& value, const std::set<const Value*>& unwanted) {
  if (auto* items = value.as<Value::Array>()) {
    for (Value& item : *items) erase_values(item, unwanted);
  } else if (auto* members = value.as<Value::Table>()) {
    members->remove_if(
        [&](const Value::Member& member) { return unwanted.contains(&member.value); });
    for (Value::Member& member : *members) erase_values(member.value, unwanted);
  }
}

/// The resolved scenario must run again as it is, and the flow engine would refuse these defaults.
void forget_packet_defaults(const Registry& registry, Scenario& scenario) {
  Value& resolved = scenario.resolved;
  std::set<const Value*> unwanted;
  for (const PacketSetting& setting : packet_settings(resolved, registry, scenario.simulation)) {
    unwanted.insert(setting.value);
  }
  if (scenario.simulation.circuits)
    unwanted.insert({resolved.find("switch"), resolved.find("class")});
  erase_values(resolved, unwanted);
}

void require_room(const Section& root, const sim::Simulation& simulation) {
  const double needed = estimate_memory(simulation);
  if (needed <= static_cast<double>(usable_memory())) return;
  const sim::Job& job = *std::ranges::max_element(simulation.jobs, {}, [&](const sim::Job& each) {
    return estimate_memory(simulation, each).total();
  });
  const auto [of_ranks, of_pairs] = estimate_memory(simulation, job);
  const bool is_dense = of_pairs > of_ranks;
  root.refuse(
      "job",
      fmt::format("has {} {} {} GPUs, so the run takes about {}, and this machine allows {}; use "
                  "fewer GPUs{}{}",
                  job.name, is_dense ? "connect every pair of" : "run on",
                  format_count(job.placement.size()),
                  format_bytes(static_cast<Bytes>(std::min(needed, 1e18))),
                  format_bytes(usable_memory()),
                  simulation.engine == sim::Engine::kPacket ? R"(, or engine = "flow")" : "",
                  is_dense ? R"(, or algorithm = "halving-doubling")" : ""));
}

std::string rounded_count(double count) {
  const double unit = std::pow(10, std::max(std::floor(std::log10(std::max(count, 1.0))) - 1, 0.0));
  return format_count(static_cast<std::int64_t>(std::min(std::ceil(count / unit) * unit, 1e18)));
}

void choose_engine(const std::optional<std::string>& question, sim::Simulation& simulation) {
  if (question) {
    simulation.engine_reason = fmt::format("only packets can answer {}", *question);
    return;
  }
  double packets = 0;
  for (const sim::Job& job : simulation.jobs) {
    packets +=
        job.workload->rough_bytes().value_or(0) / static_cast<double>(simulation.sizes().payload);
  }
  const bool is_small = packets <= kMaxPacketsUnasked;
  simulation.engine = is_small ? sim::Engine::kPacket : sim::Engine::kFlow;
  if (packets == 0) {
    simulation.engine_reason = "nothing crosses the fabric";
    return;
  }
  simulation.engine_reason =
      fmt::format("about {} packets are {} to follow one by one in seconds", rounded_count(packets),
                  is_small ? "few enough" : "too many");
}

}  // namespace

void read_engine(Section& root, const Value& written, const FluidGaps& gaps, Scenario& scenario) {
  sim::Simulation& simulation = scenario.simulation;
  const std::vector<PacketSetting> settings = packet_settings(written, root.registry(), simulation);
  const std::optional<std::string> question =
      gaps.question ? gaps.question : packet_question(settings, simulation);
  scenario.engines.flow = !question;

  const std::size_t choice = root.choice("engine");
  if (simulation.circuits) {
    check_circuit_scenario(root, simulation);
    if (kEngineNames[choice] == "packet") {
      root.refuse("engine", R"(cannot run an optical fabric; write "flow" or "auto")");
    }
    scenario.engines.packet = false;
    simulation.engine = sim::Engine::kFlow;
    if (kEngineNames[choice] == "auto") simulation.engine_reason = "only it runs optical circuits";
  } else if (kEngineNames[choice] == "auto") {
    choose_engine(question, simulation);
  } else {
    simulation.engine = static_cast<sim::Engine>(choice);
  }
  if (simulation.engine == sim::Engine::kFlow) {
    if (question) {
      root.refuse("engine", fmt::format("has no queues, so only packets can answer {}; remove "
                                        "that, or write engine = \"packet\"",
                                        *question));
    }
    warn_of_flow_limits(written, settings, gaps, scenario);
    forget_packet_defaults(root.registry(), scenario);
  }
  require_room(root, simulation);
}

}  // namespace sennit::scenario
