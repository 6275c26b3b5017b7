#include <cmath>

#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/parse_flag.h"
#include "cli/report_file.h"
#include "cli/scenario_options.h"
#include "cli/study_options.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "core/thread_team.h"
#include "io/output_file.h"
#include "report/studies.h"

namespace sennit::cli {
namespace {

using OptionalText = std::optional<std::string>;

constexpr double kMaxSiteGpus = 1e8;

struct DciArguments {
  [[nodiscard]] bool has_site_flags() const {
    return gpus > 0 || megawatts || nic_rate || oversubscription || port_rate || distance || fibre;
  }
  [[nodiscard]] bool has_search_flags() const {
    return efficiency || !settings.empty() || allow_plugins || threads > 0;
  }

  // To size by arithmetic.
  std::int64_t gpus = 0;
  OptionalText megawatts;
  OptionalText nic_rate;
  OptionalText oversubscription;
  OptionalText port_rate;
  OptionalText distance;
  OptionalText fibre;

  // To search by simulation.
  OptionalText scenario;
  std::vector<std::string> settings;
  bool allow_plugins = false;
  OptionalText efficiency;
  std::int64_t threads = 0;

  OptionalText optics;
  bool print_optics = false;
  OptionalText json;
  OptionalText report;
};

const std::string& required(std::string_view name, const OptionalText& flag,
                            std::string_view example) {
  if (flag) return *flag;
  throw InputError(fmt::format("{0} is missing; add {0} {1}, or name a scenario", name, example));
}

auto number_within(double min, double max) {
  return [=](std::string_view text) {
    const double number = to_number(text).value_or(min - 1);
    if (number >= min && number <= max) return number;
    throw InputError(fmt::format("is not a number from {:g} to {:g}", min, max));
  };
}

/// Accepts "4" or "4:1".
double parse_ratio(std::string_view text) {
  if (text.ends_with(":1")) text.remove_suffix(2);
  return number_within(0.01, 1e6)(text);
}

fabric::Fibre parse_fibre(std::string_view text) {
  const auto* found = std::ranges::find(fabric::kFibreNames, lower_case(text));
  if (found == fabric::kFibreNames.end()) {
    throw InputError("is not offered; " + suggest(text, fabric::kFibreNames));
  }
  return static_cast<fabric::Fibre>(found - fabric::kFibreNames.begin());
}

study::DciDemand read_demand(const DciArguments& arguments, const scenario::Optics& assumed) {
  if ((arguments.gpus > 0) == arguments.megawatts.has_value()) {
    throw InputError(
        "give one site's size as either --gpus 65536 or --megawatts 100, or name a "
        "scenario");
  }
  study::DciDemand demand{
      .gpus = arguments.gpus,
      .nic_rate = parse_flag("--nic-rate", required("--nic-rate", arguments.nic_rate, "400Gbps"),
                             parse_port_rate)};
  if (arguments.megawatts) {
    const double each = 1 / assumed.gpus_per_megawatt;
    demand.megawatts =
        parse_flag("--megawatts", *arguments.megawatts, number_within(each, kMaxSiteGpus * each));
    demand.gpus = std::llround(*demand.megawatts * assumed.gpus_per_megawatt);
  }
  return demand;
}

/// The outputs are opened before the search, so that a bad file name is reported at once.
class DciOutputs {
 public:
  DciOutputs(const DciArguments& arguments, const scenario::Optics& assumed,
             std::vector<std::filesystem::path> inputs) {
    inputs.insert(inputs.end(), assumed.inputs.begin(), assumed.inputs.end());
    if (arguments.json) json_.emplace(*arguments.json, inputs);
    page_.emplace(arguments.report, inputs,
                  std::initializer_list<FlaggedOutput>{{"--json", json_}});
  }

  template <class Answer>
  void give(const Answer& answer) {
    if (!json_ || !json_->is_standard_output()) print_answer(report::summarize(answer));
    const std::string json = report::to_json(answer);
    write_outputs({saving(json_, json), [&] { page_->write("dci", json); }});
  }

 private:
  std::optional<OutputFile> json_;
  std::optional<ReportFile> page_;
};

ExitStatus size_by_arithmetic(const DciArguments& arguments) {
  if (arguments.has_search_flags()) {
    throw InputError("--efficiency, --set and --threads need a scenario to simulate; name one");
  }
  const scenario::Optics assumed = scenario::read_optics(arguments.optics);
  const study::DciDemand demand = read_demand(arguments, assumed);
  study::DciLinks links{
      .port_rate =
          parse_flag("--port-rate", arguments.port_rate.value_or("800Gbps"), parse_port_rate),
      .route = {parse_flag("--distance", required("--distance", arguments.distance, "100km"),
                           parse_cable_length),
                parse_flag("--fibre", arguments.fibre.value_or("standard"), parse_fibre)}};
  links.ports = demand.ports(
      links.port_rate,
      parse_flag("--oversubscription", arguments.oversubscription.value_or("1"), parse_ratio));
  DciOutputs(arguments, assumed, {}).give(study::plan_dci(demand, links, assumed));
  return ExitStatus::kDone;
}

ExitStatus size_by_simulation(const DciArguments& arguments) {
  if (arguments.has_site_flags()) {
    throw InputError(
        "the scenario states the GPUs, rates and fibre, so remove those flags; change it with "
        "--set, as in --set sites.distance=500km");
  }
  study::PortSearch search = study::prepare_port_search(
      scenario::Document::load(*arguments.scenario, arguments.settings)
          .allowing_plugins(arguments.allow_plugins),
      parse_flag("--efficiency", arguments.efficiency.value_or("0.95"), number_within(0.001, 1)),
      scenario::read_optics(arguments.optics));
  DciOutputs outputs(arguments, search.assumed, search.scenario.findings.inputs);
  print_warnings(search.scenario.findings.warnings);
  const std::int64_t threads = arguments.threads > 0 ? arguments.threads : usable_cores();
  run_port_search(search, with_progress(threads, "runs at most"));
  for (const std::string& line : search.single_site_result.waiting) {
    print_diagnostic("in one site, " + line);
  }
  outputs.give(search);
  return !search.trials.empty() && search.trials.back().time ? ExitStatus::kDone
                                                             : ExitStatus::kUnfinished;
}

ExitStatus answer_dci(const DciArguments& arguments) {
  if (!arguments.print_optics) {
    return arguments.scenario ? size_by_simulation(arguments) : size_by_arithmetic(arguments);
  }
  if (arguments.has_site_flags() || arguments.has_search_flags() || arguments.scenario ||
      arguments.optics || arguments.json || arguments.report) {
    throw InputError("--print-optics prints the built-in data and no more; give it alone");
  }
  print_answer(scenario::default_optics_file());
  return ExitStatus::kDone;
}

}  // namespace

void add_plan_dci(Command plan) {
  Command command = plan.add_command(
      "dci", "Size the links between sites, by arithmetic or by simulating a scenario",
      "sennit plan dci --gpus 65536 --nic-rate 400Gbps --oversubscription 2 --distance 100km\n"
      "  sennit plan dci examples/studies/sites/two-sites.toml --efficiency 0.95");
  const auto arguments = std::make_shared<DciArguments>();
  command.option("SCENARIO", arguments->scenario, "A TOML file with [sites], to simulate");
  command.option("--efficiency", arguments->efficiency,
                 "The share of one site's throughput to keep. Default: 0.95");
  command.option("--set", arguments->settings,
                 "KEY=VALUE: replace a setting, as in sites.distance=500km");
  add_plugins_flag(command, arguments->allow_plugins);
  add_threads_option(command, arguments->threads);
  command.option("--gpus", arguments->gpus, 1, std::llround(kMaxSiteGpus), "In one site");
  command.option("--megawatts", arguments->megawatts, "Of one site, in place of --gpus");
  command.option("--nic-rate", arguments->nic_rate, "Of one GPU, as 400Gbps");
  command.option("--oversubscription", arguments->oversubscription,
                 "A site's NICs over its long-haul ports, by rate. Default: 1");
  command.option("--port-rate", arguments->port_rate, "Of a long-haul port. Default: 800Gbps");
  command.option("--distance", arguments->distance, "The fibre's length, as 100km");
  command.option("--fibre", arguments->fibre, "standard, the default, or hollow-core");
  command.option("--optics", arguments->optics, "A TOML file of optics and other assumptions");
  command.flag("--print-optics", arguments->print_optics, "Print the built-in one, to edit");
  command.option("--json", arguments->json,
                 "Write the answer as JSON to this file, or - for standard output");
  add_report_option(command, arguments->report);
  command.on_run([arguments] { return answer_dci(*arguments); });
}

}  // namespace sennit::cli
