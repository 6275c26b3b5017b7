#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/parse_flag.h"
#include "cli/report_file.h"
#include "cli/scenario_options.h"
#include "collective/names.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "fabric/topology.h"
#include "report/calibration.h"

namespace sennit::cli {
namespace {

constexpr int kMaxGpusInDomain = 1024;

struct CalibrateArguments {
  std::vector<std::string> logs;
  std::optional<std::string> out;
  std::optional<std::string> json;
  std::optional<std::string> report;
  std::optional<std::string> operation;
  std::optional<std::string> gpu;
  std::optional<std::string> nic_rate;
  std::int64_t node_gpus = 0;
  std::int64_t ranks = 0;
};

collective::Operation parse_logged_operation(std::string_view text) {
  std::string plain = lower_case(text);
  std::ranges::replace(plain, '_', '-');
  std::vector<std::string_view> names;
  for (const collective::Operation operation : collective::kOperations) {
    if (names.emplace_back(name(operation)) == plain) return operation;
  }
  throw InputError("is no collective; " + suggest(plain, names));
}

Bandwidth parse_rate_of_nic(std::string_view text) {
  const Bandwidth rate = parse_bandwidth(text);
  if (rate < 100_Mbps || rate > 100'000_Gbps) {
    throw InputError("is out of range; write 100Mbps to 100Tbps");
  }
  return rate;
}

study::KnownOfCluster known_of(const CalibrateArguments& arguments) {
  study::KnownOfCluster known;
  if (arguments.gpu) known.gpu = lower_case(*arguments.gpu);
  if (arguments.node_gpus > 0) known.node_gpus = static_cast<int>(arguments.node_gpus);
  if (arguments.nic_rate) {
    known.nic_rate = parse_flag("--nic-rate", *arguments.nic_rate, parse_rate_of_nic);
  }
  return known;
}

ExitStatus run_calibration(const CalibrateArguments& arguments) {
  if (arguments.logs.empty()) throw InputError("name at least one nccl-tests log");
  const study::KnownOfCluster known = known_of(arguments);
  study::LogHints hints{.node_gpus = known.node_gpus};
  if (arguments.ranks > 0) hints.ranks = static_cast<int>(arguments.ranks);
  if (arguments.operation) {
    hints.operation = parse_flag("--op", *arguments.operation, parse_logged_operation);
  }
  const std::vector<std::filesystem::path> inputs(arguments.logs.begin(), arguments.logs.end());
  auto out = optional_output(arguments.out, inputs);
  auto json = optional_output(arguments.json, inputs);
  refuse_collisions({"--json", json}, {{"--out", out}});
  ReportFile page(arguments.report, inputs, {{"--out", out}, {"--json", json}});

  std::vector<std::string> warnings;
  std::vector<study::NcclTest> tests;
  for (const std::filesystem::path& log : inputs) {
    std::ranges::move(study::read_nccl_log(TextFile::read(log), hints, warnings),
                      std::back_inserter(tests));
  }
  if (tests.empty()) print_warnings(warnings);
  const study::Calibration calibration = study::calibrate(tests, known, warnings);
  print_warnings(warnings);

  if (arguments.out != "-" && arguments.json != "-") {
    print_answer(report::summarize(calibration));
    if (!out)
      print_answer("Add --out FILE.toml to keep the settings for a scenario's `include`.\n");
  }
  const std::string result = report::to_json(calibration, warnings);
  write_outputs({saving(out, calibration.file), saving(json, result),
                 [&] { page.write("calibrate", result); }});
  return ExitStatus::kDone;
}

}  // namespace

void add_calibrate_command(Command program) {
  Command command =
      program.add_command("calibrate", "Fit a cluster's node and NIC settings to nccl-tests logs",
                          "sennit calibrate one-node.log ten-nodes.log --out cluster.toml");
  const auto arguments = std::make_shared<CalibrateArguments>();
  command.positionals("LOG", arguments->logs, "What nccl-tests or rccl-tests printed");
  command.option("--out", arguments->out, "Write the settings to this file, for `include`");
  command.option("--json", arguments->json,
                 "Write the result as JSON to this file, or - for standard output");
  add_report_option(command, arguments->report);
  command.option("--op", arguments->operation, "The collective of tests that a log does not name");
  command.option("--ranks", arguments->ranks, 2, fabric::kMaxGpus,
                 "The GPUs of tests whose list of devices is cut short");
  command.option("--gpu", arguments->gpu, "The nearest known GPU. Default: the one in the logs");
  command.option("--node-gpus", arguments->node_gpus, 1, kMaxGpusInDomain,
                 "The GPUs of a scale-up domain. Default: the most on one host");
  command.option("--nic-rate", arguments->nic_rate,
                 "A GPU's share of its node's NICs, as 400Gbps. Default: fitted");
  command.on_run([arguments] { return run_calibration(*arguments); });
}

}  // namespace sennit::cli
