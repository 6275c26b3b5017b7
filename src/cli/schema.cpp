#include "scenario/schema.h"

#include "cli/answer.h"
#include "cli/commands.h"
#include "scenario/components.h"

namespace sennit::cli {
namespace {

struct SchemaArguments {
  std::vector<std::string> plugins;
  bool markdown = false;
};

ExitStatus print_schema(const SchemaArguments& arguments) {
  Registry registry = scenario::built_in_components();
  for (const std::string& library : arguments.plugins) scenario::load_plugin(library, registry);
  print_answer(arguments.markdown ? scenario::markdown_reference(registry)
                                  : scenario::json_schema(registry));
  return ExitStatus::kDone;
}

}  // namespace

void add_schema_command(Command program) {
  Command command = program.add_command("schema", "Print a scenario's keys, as JSON Schema",
                                        "sennit schema --markdown");
  const auto arguments = std::make_shared<SchemaArguments>();
  command.flag("--markdown", arguments->markdown, "Print them as the manual's reference");
  command.option("--plugin", arguments->plugins, "Load this plug-in, and add its components' keys");
  command.on_run([arguments] { return print_schema(*arguments); });
}

}  // namespace sennit::cli
