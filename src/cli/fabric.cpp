#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/scenario_options.h"
#include "report/json.h"
#include "report/summary.h"
#include "scenario/named_files.h"
#include "scenario/scenario.h"

namespace sennit::cli {
namespace {

ExitStatus describe_fabric(const ScenarioOptions& options) {
  const scenario::Document document = options.load();
  const scenario::Scenario scenario = scenario::read_network(document);
  auto json = optional_output(options.json, files_named_by(document));
  print_warnings(scenario.findings.warnings);

  const fabric::Inventory inventory =
      take_inventory(*scenario.simulation.topology, *scenario.simulation.routing.forwarding);
  if (options.json != "-") print_answer(report::summarize(inventory));
  if (json) json->save(report::to_json(inventory));
  return ExitStatus::kDone;
}

}  // namespace

void add_fabric_command(Command program) {
  Command command =
      program.add_command("fabric", "Say what a scenario's fabric is made of; simulates nothing",
                          "sennit fabric examples/131072-gpus.toml --set fabric.planes=4");
  const auto options = std::make_shared<ScenarioOptions>();
  options->add_to(command);
  command.on_run([options] { return describe_fabric(*options); });
}

}  // namespace sennit::cli
