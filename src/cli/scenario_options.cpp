#include "cli/scenario_options.h"

#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"

namespace sennit::cli {

scenario::Document ScenarioOptions::load() const {
  if (std::error_code unreadable; is_example(path) && !std::filesystem::exists(path, unreadable)) {
    throw InputError(
        fmt::format("{0} is no file; make one with `sennit example {0} > {0}.toml`", path));
  }
  return scenario::Document::load(path, settings).allowing_plugins(allow_plugins);
}

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) print_diagnostic("warning: " + warning);
}

}  // namespace sennit::cli
