#include <algorithm>
#include <cstdio>
#include <limits>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/parse_flag.h"
#include "cli/report_file.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "core/version.h"
#include "io/matrix_file.h"
#include "optical/names.h"
#include "optical/validate.h"
#include "sennit/optical.hpp"

namespace sennit::cli {
namespace {

constexpr std::int64_t kNotGiven = -1;

struct OpticalArguments {
  std::string matrix;
  std::string switches;
  std::string reconfiguration;
  std::string algorithm = "best";
  std::optional<std::string> rate;
  std::optional<std::string> json;
  std::optional<std::string> report;
  std::int64_t effort = kNotGiven;
  std::int64_t seed = kNotGiven;
};

/// A problem as the user gave it, and how it was solved.
struct OpticalRun {
  optical::Problem problem;
  optical::Options options;
  std::vector<std::string> labels;
  /// If a rate is given, the matrix was in bytes and times are in seconds.
  std::optional<Bandwidth> rate;
  optical::Plan plan;
};

int parse_switch_count(std::string_view text) {
  const std::int64_t count = to_integer(text).value_or(0);
  if (count >= 1 && count <= optical::kMaxSwitches) return static_cast<int>(count);
  throw InputError(fmt::format("is not a whole number from 1 to {}", optical::kMaxSwitches));
}

Bandwidth parse_circuit_rate(std::string_view text) {
  const Bandwidth rate = parse_bandwidth(text);
  if (rate == Bandwidth()) throw InputError("carries nothing; write a rate above 0");
  return rate;
}

double parse_delay_in_seconds(std::string_view text) { return to_seconds(parse_duration(text)); }

double parse_delay_in_matrix_unit(std::string_view text) {
  const std::optional<double> delay = to_number(text);
  if (!delay) {
    throw InputError(
        "is not a plain number; write it in the matrix's own unit of time, or give --rate if the "
        "matrix is in bytes");
  }
  if (*delay < 0) throw InputError("is negative; write zero or more");
  return *delay;
}

optical::Options optical_options(const OpticalArguments& arguments) {
  const auto* const name =
      std::ranges::find(optical::kAlgorithmNames, lower_case(arguments.algorithm));
  if (name == optical::kAlgorithmNames.end()) {
    throw InputError(fmt::format("--algorithm \"{}\" is unknown; {}", arguments.algorithm,
                                 suggest(arguments.algorithm, optical::kAlgorithmNames)));
  }
  optical::Options options{
      static_cast<optical::Algorithm>(name - optical::kAlgorithmNames.begin())};
  const bool searches = options.algorithm == optical::Algorithm::kBest;
  if (arguments.effort != kNotGiven) {
    if (!searches) throw InputError("--effort applies only to --algorithm best; leave it out");
    options.effort = static_cast<int>(arguments.effort);
  }
  if (arguments.seed != kNotGiven) {
    if (!searches && options.algorithm != optical::Algorithm::kLess) {
      throw InputError("--seed applies only to --algorithm best and less; leave it out");
    }
    options.seed = arguments.seed;
  }
  return options;
}

OpticalRun read_optical_problem(const OpticalArguments& arguments) {
  OpticalRun run{.options = optical_options(arguments)};
  if (arguments.rate) run.rate = parse_flag("--rate", *arguments.rate, parse_circuit_rate);
  run.problem.switches = parse_flag("--switches", arguments.switches, parse_switch_count);
  run.problem.reconfiguration =
      parse_flag("--reconfiguration", arguments.reconfiguration,
                 run.rate ? parse_delay_in_seconds : parse_delay_in_matrix_unit);

  MatrixFile matrix = read_matrix(TextFile::read(arguments.matrix), optical::kMaxPorts,
                                  run.rate ? PlainAmounts::kBytes : PlainAmounts::kAnyUnit);
  for (const std::string& warning : matrix.warnings) print_diagnostic(warning);
  if (matrix.has_sizes && !run.rate) {
    throw InputError({arguments.matrix}, "is in bytes; give a circuit's rate, as --rate 400Gbps");
  }
  run.labels = std::move(matrix.labels);
  run.problem.ports = matrix.ports;
  const double per_time = run.rate ? run.rate->bytes_per_second() : 1;
  for (const auto& [source, destination, amount] : matrix.entries) {
    run.problem.demands.push_back({source, destination, amount / per_time});
  }
  return run;
}

using Json = nlohmann::ordered_json;

template <class DescribeSlot>
std::string schedule_json(const OpticalRun& run, DescribeSlot describe) {
  Json json{{"format", 1},
            {"version", version()},
            {"algorithm", optical::kAlgorithmNames[static_cast<int>(run.options.algorithm)]},
            {"time_unit", run.rate ? "s" : "matrix"},
            {"ports", run.problem.ports},
            {"labels", run.labels},
            {"switches", run.problem.switches},
            {"reconfiguration", run.problem.reconfiguration},
            {"makespan", run.plan.makespan},
            {"lower_bound", run.plan.lower_bound},
            {"schedule", Json::array()}};
  for (const std::vector<optical::Slot>& slots : run.plan.schedule) {
    Json& list = json["schedule"].emplace_back(Json::array());
    for (const optical::Slot& slot : slots) list.push_back(describe(slot));
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string describe_time(const OpticalRun& run, double time) {
  if (!run.rate) return fmt::format("{:.6g}", time);
  if (time >= 1) return fmt::format("{:.6g} s", time);
  return format_duration(from_seconds(time));
}

/// Lists only the first few circuits, to fit one line of a terminal.
std::string describe_circuits(const OpticalRun& run, const optical::Slot& slot) {
  constexpr int kShown = 8;
  const auto name = [&](int port) {
    return run.labels.empty() ? std::to_string(port) : run.labels[port];
  };
  std::string text;
  int count = 0;
  for (int input = 0; input < run.problem.ports; ++input) {
    if (slot.outputs[input] < 0 || ++count > kShown) continue;
    text += fmt::format(" {}>{}", name(input), name(slot.outputs[input]));
  }
  return count > kShown ? fmt::format("{} and {} more", text, count - kShown) : text;
}

std::string describe_schedule(const OpticalRun& run) {
  const optical::Problem& problem = run.problem;
  const optical::Plan& plan = run.plan;
  const double gap = plan.lower_bound > 0 ? plan.makespan / plan.lower_bound - 1 : 0;
  std::string text = fmt::format(
      "{}, {}, {}, reconfiguration {}\n", format_count(problem.ports, "port"),
      format_count(std::ssize(problem.demands), "demand"), format_count(problem.switches, "switch"),
      describe_time(run, problem.reconfiguration));
  text += fmt::format("makespan     {} ({})\n", describe_time(run, plan.makespan),
                      optical::kAlgorithmNames[static_cast<int>(run.options.algorithm)]);
  text += fmt::format("lower bound  {} (gap {:.2f}%)\n", describe_time(run, plan.lower_bound),
                      100 * gap);
  for (std::size_t on_switch = 0; on_switch < plan.schedule.size(); ++on_switch) {
    const std::vector<optical::Slot>& slots = plan.schedule[on_switch];
    double load = 0;
    for (const optical::Slot& slot : slots) load += problem.reconfiguration + slot.duration;
    text += fmt::format("\nswitch {}: {}, done at {}\n", on_switch,
                        format_count(std::ssize(slots), "slot"), describe_time(run, load));
    for (const optical::Slot& slot : slots) {
      text += fmt::format("  {:<11}{}\n", describe_time(run, slot.duration),
                          describe_circuits(run, slot));
    }
  }
  return text;
}

void warn_if_slow(const OpticalRun& run) {
  const std::int64_t demands = std::ssize(run.problem.demands);
  const bool is_eclipse = run.options.algorithm == optical::Algorithm::kEclipse;
  if (demands < (is_eclipse ? 10'000 : 300'000)) return;
  print_diagnostic(fmt::format("scheduling {} may take minutes", format_count(demands, "demand")));
}

ExitStatus plan_optical(const OpticalArguments& arguments) {
  const std::vector<std::filesystem::path> inputs{arguments.matrix};
  auto json = optional_output(arguments.json, inputs);
  ReportFile page(arguments.report, inputs, {{"--json", json}});
  OpticalRun run = read_optical_problem(arguments);
  warn_if_slow(run);
  try {
    run.plan = optical::plan(run.problem, run.options);
  } catch (const std::invalid_argument& error) {
    throw InputError({arguments.matrix}, error.what());
  }
  if (!json || !json->is_standard_output()) print_answer(describe_schedule(run));
  const auto write_json = [&] {
    if (!json) return;
    json->save(schedule_json(run, [](const optical::Slot& slot) {
      return Json{{"duration", slot.duration}, {"outputs", slot.outputs}};
    }));
  };
  const auto write_page = [&] {
    if (!page.is_wanted()) return;
    page.write(
        "optical", schedule_json(run, [&](const optical::Slot& slot) {
          return Json{{"duration", slot.duration}, {"circuits", describe_circuits(run, slot)}};
        }));
  };
  write_outputs({write_json, write_page});
  return ExitStatus::kDone;
}

}  // namespace

void add_plan_optical(Command plan) {
  Command command = plan.add_command(
      "optical", "Schedule a demand matrix on parallel optical circuit switches",
      "sennit plan optical demand.csv --switches 4 --rate 400Gbps --reconfiguration 10us");
  const auto arguments = std::make_shared<OpticalArguments>();
  command.require("matrix", arguments->matrix,
                  "CSV: a square table with a row a sender, or source,destination,amount rows");
  command.require("--switches", arguments->switches, "How many; every port is wired to each");
  command.require("--reconfiguration", arguments->reconfiguration,
                  "The delay before each slot: in the matrix's unit, or as 10us with --rate");
  command.option("--rate", arguments->rate, "One circuit's rate; the matrix is then in bytes");
  command.option("--algorithm", arguments->algorithm, "best, spectra, less or eclipse");
  command.option("--effort", arguments->effort, 0, optical::kMaxEffort,
                 fmt::format("The most that best searches, in millions of steps (default {})",
                             optical::Options().effort));
  command.option("--seed", arguments->seed, 0, std::numeric_limits<std::int64_t>::max(),
                 "For the random choices of best and less (default 1)");
  command.option("--json", arguments->json, "Write the schedule to this file; - prints it alone");
  add_report_option(command, arguments->report);
  command.on_run([arguments] { return plan_optical(*arguments); });
}

}  // namespace sennit::cli
