#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/report_file.h"
#include "cli/scenario_options.h"
#include "cli/study_options.h"
#include "core/thread_team.h"
#include "report/studies.h"

namespace sennit::cli {
namespace {

struct CompareArguments {
  ScenarioOptions first;
  std::vector<std::string> others;
  GridOptions grid;
  std::optional<std::string> report;
  std::int64_t threads = usable_cores();
};

/// Prints each design's warnings, and why it did not finish. Returns whether all did.
bool report_problems(const study::Comparison& comparison) {
  bool all_finished = true;
  for (const study::Design& design : comparison.designs) {
    for (const std::string& warning : design.result.warnings) {
      print_warnings({fmt::format("{}: {}", design.name, warning)});
    }
    if (design.is_complete()) continue;
    all_finished = false;
    if (design.is_refused()) {
      print_diagnostic(design.name + " is refused:", {&design.refusal, 1});
    } else {
      print_diagnostic(design.name + " did not finish:", design.result.waiting);
    }
  }
  return all_finished;
}

ExitStatus compare_designs(const CompareArguments& arguments) {
  std::vector<std::string> files{arguments.first.path};
  files.insert(files.end(), arguments.others.begin(), arguments.others.end());
  study::Comparison comparison = study::prepare_comparison(
      files, {arguments.grid.varied, arguments.grid.zip, arguments.first.settings},
      arguments.first.allow_plugins);
  auto json = optional_output(arguments.first.json, comparison.inputs);
  ReportFile page(arguments.report, comparison.inputs, {{"--json", json}});

  {
    study::BatchOptions options = with_progress(arguments.threads, "designs");
    options.keep_samples = page.is_wanted();
    run_comparison(comparison, options);
  }
  const bool all_finished = report_problems(comparison);
  if (arguments.first.json != "-") print_answer(report::summarize(comparison));
  page.write_beside(json, comparison);
  return all_finished ? ExitStatus::kDone : ExitStatus::kUnfinished;
}

}  // namespace

void add_compare_command(Command program) {
  Command command = program.add_command(
      "compare", "Run several scenarios, and set what differs beside time, loss and cost",
      "sennit compare examples/spine-failure.toml --vary transport.kind=mrc,roce");
  const auto arguments = std::make_shared<CompareArguments>();
  arguments->first.add_to(command);
  command.positionals("OTHERS", arguments->others, "The scenarios to set beside the first");
  arguments->grid.add_to(command);
  add_report_option(command, arguments->report);
  add_threads_option(command, arguments->threads);
  command.on_run([arguments] { return compare_designs(*arguments); });
}

}  // namespace sennit::cli
