#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "scenario/document.h"

namespace sennit::cli {

inline void add_plugins_flag(Command& command, bool& allow_plugins) {
  command.flag("--allow-plugins", allow_plugins,
               "Run the code of the plug-ins that the scenario names");
}

/// What every command that reads a scenario takes.
struct ScenarioOptions {
  std::string path;
  std::vector<std::string> settings;
  bool allow_plugins = false;
  std::optional<std::string> json;

  void add_to(Command& command) {
    command.require("SCENARIO", path, "A TOML file, or a run's JSON; `sennit example` prints some");
    command.option("--set", settings, "KEY=VALUE: replace a setting, as in job.0.size=4MB");
    add_plugins_flag(command, allow_plugins);
    command.option("--json", json,
                   "Write the result as JSON to this file, or - for standard output");
  }

  [[nodiscard]] scenario::Document load() const;
};

void print_warnings(const std::vector<std::string>& warnings);

}  // namespace sennit::cli
