#pragma once

#include <span>
#include <string>
#include <vector>

#include "scenario/scenario.h"

// A study runs every scenario on one engine, because a difference between the engines would look
// like a difference between the designs.
namespace sennit::study {

/// The engine that a scenario would use if it ran alone, and those that it could use.
struct EnginePreference {
  std::string owner;  // The scenario, for messages.
  bool is_auto = true;
  std::string engine;
  std::string reason;
  std::vector<std::string> engines;  // Those that can run it.
};

struct CommonEngine {
  std::string name;  // Empty if every scenario names its engine, and they differ.
  std::string reason;
};

bool leaves_engine_open(const Value& root);

EnginePreference preference_of(const scenario::Scenario& scenario, std::string owner);

/// Throws an InputError if no one engine can run all the scenarios that have engine = "auto".
CommonEngine choose_engine(std::span<const EnginePreference> preferences);

/// Reads a scenario with its assumed prices filled in. `engine`, if any, stands in for "auto".
scenario::Scenario read_priced(scenario::Document document, const std::string& engine = {});

}  // namespace sennit::study
