#include "study/goodput.h"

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

struct GoodputArguments {
  ScenarioOptions scenario;
  std::optional<std::string> job;
  std::optional<std::string> report;
  std::int64_t threads = usable_cores();
};

ExitStatus price_failures(const GoodputArguments& arguments) {
  study::Goodput goodput = study::prepare_goodput(arguments.scenario.load(), arguments.job);
  auto json = optional_output(arguments.scenario.json, goodput.scenario.findings.inputs);
  ReportFile page(arguments.report, goodput.scenario.findings.inputs, {{"--json", json}});
  print_warnings(goodput.scenario.findings.warnings);

  run_goodput(goodput, with_progress(arguments.threads, "runs"));
  print_warnings(goodput.healthy.warnings);
  if (!goodput.run) print_diagnostic("the healthy job did not finish:", goodput.healthy.waiting);
  if (arguments.scenario.json != "-") print_answer(report::summarize(goodput));
  page.write_beside(json, goodput);
  return goodput.run ? ExitStatus::kDone : ExitStatus::kUnfinished;
}

}  // namespace

void add_goodput_command(Command program) {
  Command command = program.add_command(
      "goodput", "Price a month of failures, and find the best checkpoint interval",
      "sennit goodput examples/llama-70b.toml --set failures.checkpoint_time=10s");
  const auto arguments = std::make_shared<GoodputArguments>();
  arguments->scenario.add_to(command);
  command.option("--job", arguments->job,
                 "The job to price. Default: the first training job, or else the first job");
  add_report_option(command, arguments->report);
  add_threads_option(command, arguments->threads);
  command.on_run([arguments] { return price_failures(*arguments); });
}

}  // namespace sennit::cli
