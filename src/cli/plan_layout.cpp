#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/planner_options.h"
#include "cli/report_file.h"
#include "report/plans.h"

namespace sennit::cli {
namespace {

struct LayoutArguments {
  PlannerOptions common;
  std::int64_t top = study::LayoutQuestion().top;
  std::optional<std::string> framework;
  std::optional<std::string> out;
};

ExitStatus answer_layout(const LayoutArguments& arguments, const PlannerContext& context) {
  const PlannerOptions& common = arguments.common;
  if (arguments.out && !arguments.framework) {
    throw InputError("--out names the file for an export; add --export megatron or torchtitan");
  }
  auto json = optional_output(common.scenario.json, context.inputs);
  const bool prints_json = json && json->is_standard_output();
  // The JSON holds the export too.
  const bool prints_export = arguments.framework && !arguments.out && !prints_json;
  auto exported = optional_output(prints_export ? "-" : arguments.out, context.inputs);
  refuse_collisions({"--out", exported}, {{"--json", json}});
  ReportFile page(common.report, context.inputs, {{"--json", json}, {"--out", exported}});

  const study::LayoutPlan plan =
      study::plan_layout(context.document,
                         {static_cast<int>(arguments.top), common.job, common.freed,
                          arguments.framework, common.max_runs()},
                         context.options());
  print_warnings(plan.warnings);
  if (exported && exported->is_standard_output()) {
    print_to_stderr(report::summarize(plan));
  } else if (!prints_json) {
    print_answer(report::summarize(plan));
  }
  const std::string text = report::to_json(plan);
  const auto write_export = [&] {
    if (exported && !plan.layouts.empty()) exported->save(plan.layouts.front().exported->text);
  };
  write_outputs({saving(json, text), write_export, [&] { page.write("layout", text); }});
  return plan.layouts.empty() || plan.is_interrupted ? ExitStatus::kUnfinished : ExitStatus::kDone;
}

}  // namespace

void add_plan_layout(Command plan) {
  Command command = plan.add_command(
      "layout", "Find a training job's fastest degrees of parallelism, schedule and sharding",
      "sennit plan layout examples/llama-70b.toml --free all --export megatron");
  const auto arguments = std::make_shared<LayoutArguments>();
  arguments->common.add_to(command, "The job to lay out. Default: the first that trains", "tp,pp");
  command.option("--top", arguments->top, 1, study::kMaxListedLayouts,
                 "How many layouts to list. Default: 5");
  command.option("--export", arguments->framework,
                 "megatron or torchtitan: search only what it can run, and print the best layout "
                 "in its settings");
  command.option("--out", arguments->out, "Write that export to this file");
  command.on_run([arguments] {
    return run_planner(arguments->common, [&](const PlannerContext& context) {
      return answer_layout(*arguments, context);
    });
  });
}

}  // namespace sennit::cli
