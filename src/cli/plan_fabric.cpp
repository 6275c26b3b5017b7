#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/parse_flag.h"
#include "cli/planner_options.h"
#include "cli/report_file.h"
#include "report/plans.h"

namespace sennit::cli {
namespace {

struct FabricPlanArguments {
  PlannerOptions common;
  std::string within = "0.02";
  std::vector<std::string> conditions;
};

/// Accepts "0.02" or "2%".
double parse_tolerance(std::string_view text) {
  const bool is_percent = text.ends_with('%');
  if (is_percent) text.remove_suffix(1);
  const double share = to_number(text).value_or(-1) / (is_percent ? 100 : 1);
  if (share >= 0 && share <= 1) return share;
  throw InputError("is not a share from 0 to 1; write it like 0.02 or 2%");
}

ExitStatus answer_fabric(const FabricPlanArguments& arguments, const PlannerContext& context) {
  const PlannerOptions& common = arguments.common;
  const double within = parse_flag("--within", arguments.within, parse_tolerance);
  auto json = optional_output(common.scenario.json, context.inputs);
  ReportFile page(common.report, context.inputs, {{"--json", json}});

  const study::FabricPlan plan = study::plan_fabric(
      context.document, {within, common.job, common.freed, arguments.conditions, common.max_runs()},
      context.options());
  print_warnings(plan.warnings);
  if (!json || !json->is_standard_output()) print_answer(report::summarize(plan));
  const std::string text = report::to_json(plan);
  write_outputs({saving(json, text), [&] { page.write("fabric-plan", text); }});
  return plan.answers().empty() || plan.is_interrupted ? ExitStatus::kUnfinished
                                                       : ExitStatus::kDone;
}

}  // namespace

void add_plan_fabric(Command plan) {
  Command command = plan.add_command(
      "fabric", "Find the cheapest fabric whose step is near the best, tidy, scattered and faulty",
      "sennit plan fabric examples/llama-70b.toml --set fabric.gpus=512 --free all --within 0.02");
  const auto arguments = std::make_shared<FabricPlanArguments>();
  arguments->common.add_to(command, "The one job to judge by. Default: all", "radix,transport");
  command.option("--within", arguments->within, "How much longer than the best a step may take");
  command.option("--judge", arguments->conditions,
                 "The conditions, of tidy, scattered and faults. Default: all. Tidy always counts");
  command.on_run([arguments] {
    return run_planner(arguments->common, [&](const PlannerContext& context) {
      return answer_fabric(*arguments, context);
    });
  });
}

}  // namespace sennit::cli
