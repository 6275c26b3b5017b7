#include "study/common_engine.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::study {
namespace {

/// The first scenario with engine = "auto" that cannot run on `engine`.
const EnginePreference* obstacle_to(const std::string& engine,
                                    std::span<const EnginePreference> preferences) {
  const auto found = std::ranges::find_if(preferences, [&](const EnginePreference& preference) {
    return preference.is_auto && std::ranges::count(preference.engines, engine) == 0;
  });
  return found == preferences.end() ? nullptr : &*found;
}

}  // namespace

bool leaves_engine_open(const Value& root) {
  const Value* engine = root.find("engine");
  return engine == nullptr || lower_case(engine->brief()) == "\"auto\"";
}

EnginePreference preference_of(const scenario::Scenario& scenario, std::string owner) {
  std::vector<std::string> engines;
  if (scenario.engines.packet) engines.emplace_back("packet");
  if (scenario.engines.flow) engines.emplace_back("flow");
  return {.owner = std::move(owner),
          .is_auto = leaves_engine_open(scenario.resolved),
          .engine = scenario.simulation.engine == sim::Engine::kFlow ? "flow" : "packet",
          .reason = scenario.simulation.engine_reason,
          .engines = std::move(engines)};
}

CommonEngine choose_engine(std::span<const EnginePreference> preferences) {
  if (std::ranges::none_of(preferences, &EnginePreference::is_auto)) {
    const std::string& named = preferences.front().engine;
    if (std::ranges::count(preferences, named, &EnginePreference::engine) ==
        std::ssize(preferences)) {
      return {named, "as asked"};
    }
    return {"", "they ask for different engines, so part of any difference is the engines' own"};
  }

  // An engine that a scenario names wins. Next comes the flow engine: a scenario that chose it is
  // too large for packets, while one that chose packets and can run as flows only loses detail.
  const EnginePreference& first =
      *std::ranges::min_element(preferences, {}, [](const EnginePreference& preference) {
        return std::pair(preference.is_auto, preference.engine != "flow");
      });
  const EnginePreference* obstacle = obstacle_to(first.engine, preferences);
  const EnginePreference& decider = obstacle == nullptr ? first : *obstacle;
  if (const EnginePreference* other = obstacle_to(decider.engine, preferences)) {
    throw InputError(fmt::format(
        "no engine can run both {} ({}) and {} ({}); to mix engines, name one in each with engine "
        "= \"packet\" or \"flow\"",
        decider.owner, decider.reason, other->owner, other->reason));
  }
  if (!decider.is_auto) return {decider.engine, decider.owner + " asks for it"};
  if (std::ranges::count(preferences, decider.reason, &EnginePreference::reason) ==
      std::ssize(preferences)) {
    return {decider.engine, decider.reason};
  }
  return {decider.engine, fmt::format("for {}, {}", decider.owner, decider.reason)};
}

scenario::Scenario read_priced(scenario::Document document, const std::string& engine) {
  document.root["prices"];
  if (!engine.empty() && leaves_engine_open(document.root)) document.root["engine"].data = engine;
  return scenario::read_scenario(document);
}

}  // namespace sennit::study
