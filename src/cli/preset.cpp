#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "core/error.h"
#include "core/strings.h"
#include "report/text_table.h"
#include "scenario/presets.h"

namespace sennit::cli {
namespace {

ExitStatus list_presets() {
  report::TextTable table(3);
  for (const scenario::Preset& preset : scenario::presets()) {
    table.add_row({std::string(preset.name()), std::string(preset.folder()),
                   std::string(trim(split(preset.text, '\n').front().substr(1)))});
  }
  print_answer(table.render());
  return ExitStatus::kDone;
}

ExitStatus print_preset(std::string_view name) {
  std::vector<std::string_view> names;
  for (const scenario::Preset& preset : scenario::presets()) {
    if (names.emplace_back(preset.name()) != name) continue;
    print_answer(preset.text);
    return ExitStatus::kDone;
  }
  throw InputError(fmt::format("there is no preset \"{}\"; {}", name, suggest(name, names)));
}

}  // namespace

void add_preset_command(Command program) {
  Command command =
      program.add_command("preset", "List the built-in data files, or print one to copy and edit",
                          "sennit preset h200 > my-gpu.toml");
  const auto name = std::make_shared<std::optional<std::string>>();
  command.option("NAME", *name, "The preset to print");
  command.on_run([name] { return *name ? print_preset(lower_case(**name)) : list_presets(); });
}

}  // namespace sennit::cli
