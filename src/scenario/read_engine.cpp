#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/machine.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "scenario/read_circuits.h"
#include "scenario/readers.h"
#include "sim/analysis/memory.h"

namespace sennit::scenario {
namespace {

constexpr auto kEngineNames = words({"packet", "flow", "auto"});

/// The packet engine takes about ten seconds of one core over this many.
constexpr double kMaxPacketsUnasked = 25e6;

constexpr double kHeavyLoss = 0.05;

constexpr auto kPacketClassKeys =
    words({"lossless", "ecn_min", "ecn_max", "ecn_probability", "queue"});

constexpr auto kPacketSitesKeys =
    words({"headroom", "ecn_min_rtts", "ecn_max_rtts", "ecn_probability"});

/// These shape how a flow reaches its fair share, which the flow engine takes as reached.
constexpr auto kTransientKeys = words({"cc", "paths"});

std::optional<std::string_view> first_present(const Value* table, Keys keys) {
  if (table == nullptr) return std::nullopt;
  const auto found = std::ranges::find_if(keys, [&](auto key) { return table->find(key); });
  return found == keys.end() ? std::nullopt : std::optional(*found);
}

/// The first setting that asks something of queues, by its path.
std::optional<std::string> packet_question(const Value& root, const sim::Simulation& simulation) {
  for (const fabric::Fault& fault : simulation.faults) {
    if (fault.kind == fabric::Fault::Kind::kPauseStorm) return "a pause storm";
  }
  if (const Value* switches = root.find("switch")) {
    for (const auto& [key, value] : *switches->as<Value::Table>()) {
      if (key != "reconvergence") return "switch." + key;
    }
  }
  if (const Value* classes = root.find("class")) {
    for (const Value& traffic_class : *classes->as<Value::Array>()) {
      if (const auto key = first_present(&traffic_class, kPacketClassKeys)) {
        return fmt::format("a class's {}", *key);
      }
    }
  }
  if (simulation.switches.notice_interval) return "sites.near_source";
  const Value* sites = simulation.long_haul.empty() ? nullptr : root.find("sites");
  if (const auto key = first_present(sites, kPacketSitesKeys)) return fmt::format("sites.{}", *key);
  if (first_present(root.find("transport"), words({"dcqcn"}))) return "transport.dcqcn";
  return std::nullopt;
}

bool is_modelled_controller(const Value& value, const sim::Simulation& simulation) {
  const std::string name = lower_case(value.brief());
  const bool is_roce = std::holds_alternative<transport::roce::Config>(simulation.transport);
  return name == R"("nscc")" || name == R"("dcqcn")" || (is_roce && name == R"("none")");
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

void warn_of_flow_limits(const Value& root, Scenario& scenario) {
  warn_of_shallow_border(root, scenario);
  const Value* transport = root.find("transport");
  for (const std::string_view key : kTransientKeys) {
    const Value* value = transport != nullptr ? transport->find(key) : nullptr;
    if (value == nullptr || is_modelled_controller(*value, scenario.simulation)) continue;
    scenario.findings.warnings.push_back(
        fmt::format("{}: transport.{} = {} is not applied: the flow engine models the usual "
                    "behaviour alone; write engine = \"packet\" to see its effect",
                    to_string(value->location()), key, value->brief()));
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

/// The resolved scenario must run again as it is, and would be refused for these.
void forget_packet_defaults(Scenario& scenario) {
  const auto erase_if = [](Value& table, const auto& is_unwanted) {
    std::erase_if(*table.as<Value::Table>(),
                  [&](const Value::Member& member) { return is_unwanted(member.key); });
  };
  Value& resolved = scenario.resolved;
  erase_if(resolved["switch"], [](std::string_view key) { return key != "reconvergence"; });
  erase_if(resolved["transport"],
           [](std::string_view key) { return key == "dcqcn" || key == "paths"; });
  for (Value& traffic_class : *resolved["class"].as<Value::Array>()) {
    erase_if(traffic_class,
             [](std::string_view key) { return std::ranges::count(kPacketClassKeys, key) > 0; });
  }
  if (!scenario.simulation.long_haul.empty()) {
    erase_if(resolved["sites"],
             [](std::string_view key) { return std::ranges::count(kPacketSitesKeys, key) > 0; });
  }
  if (!scenario.simulation.circuits) return;
  erase_if(resolved, [](std::string_view key) { return key == "switch" || key == "class"; });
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

void read_engine(Section& root, const Value& written, Scenario& scenario) {
  sim::Simulation& simulation = scenario.simulation;
  const std::optional<std::string> question = packet_question(written, simulation);
  scenario.engines.flow = !question;

  const std::size_t choice = root.choice("engine", kEngineNames, "auto");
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
    warn_of_flow_limits(written, scenario);
    forget_packet_defaults(scenario);
  }
  require_room(root, simulation);
}

}  // namespace sennit::scenario
