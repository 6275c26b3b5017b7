#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/report_file.h"
#include "cli/scenario_options.h"
#include "cli/study_options.h"
#include "core/strings.h"
#include "report/studies.h"
#include "study/dispatch.h"

namespace sennit::cli {
namespace {

constexpr std::size_t kMaxWarnings = 10;

struct SweepArguments {
  ScenarioOptions scenario;
  GridOptions grid;
  std::string out;
  std::optional<std::string> shard;
  std::optional<std::string> report;
  std::int64_t threads = 0;  // It is 0 if the flag is not given.
};

/// Shard N is the same as shard 0, so that a job array may count from 0 or from 1.
study::Shard parse_shard(const std::string& text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const std::optional<std::int64_t> index = to_integer(parts.front());
  const std::optional<std::int64_t> count = to_integer(parts.back());
  if (parts.size() != 2 || !index || !count || *count < 1 || *count > study::kMaxPoints ||
      *index < 0 || *index > *count) {
    throw InputError(fmt::format(
        "--shard {}: write I/N, as in 3/8, with I from 0 to N - 1 or from 1 to N", text));
  }
  return {*index % *count, *count};
}

/// Prints each warning once, for the first point that has it.
class SweepWarnings {
 public:
  void warn(std::int64_t point, const std::string& text) {
    if (!printed_.insert(text).second || printed_.size() > kMaxWarnings + 1) return;
    print_warnings({printed_.size() > kMaxWarnings ? "there are more; --json lists them all"
                                                   : fmt::format("point {}: {}", point, text)});
  }

  void review(const study::Sweep& sweep) {
    for (std::int64_t index = 0; index < sweep.grid.size(); ++index) {
      const std::optional<study::Point>& point = sweep.points[index];
      if (point && !point->is_complete()) warn(index, point->status + ": " + point->message);
    }
    for (std::int64_t index = 0; index < sweep.grid.size(); ++index) {
      if (!sweep.points[index]) continue;
      for (const std::string& warning : sweep.points[index]->warnings) warn(index, warning);
    }
  }

 private:
  std::set<std::string> printed_;
};

/// The status covers only this shard's points, so that it does not depend on which shard ends
/// first.
ExitStatus status_of_shard(const study::Sweep& sweep, study::Shard shard) {
  ExitStatus status = ExitStatus::kDone;
  for (std::int64_t index = shard.index; index < sweep.grid.size(); index += shard.count) {
    const std::optional<study::Point>& point = sweep.points[index];
    if (!point || point->status == study::Point::kFailed) return ExitStatus::kFailed;
    if (!point->is_complete()) status = ExitStatus::kUnfinished;
  }
  return status;
}

std::string describe_completion(const study::Sweep& sweep, std::int64_t ran,
                                const study::SweepFolder& folder) {
  const std::int64_t rows =
      std::ranges::count_if(sweep.points, &std::optional<study::Point>::has_value);
  const std::string all = format_count(sweep.grid.size(), "point");
  return fmt::format(
      "Ran {} now. {} has {}.\n", format_count(ran, "point"), folder.table_path().string(),
      rows == sweep.grid.size()
          ? "all " + all
          : fmt::format("{} of {}; the other shards will add theirs", format_count(rows), all));
}

ExitStatus run_sweep(const SweepArguments& arguments) {
  if (arguments.grid.varied.empty()) {
    throw InputError("there is nothing to sweep; add --vary KEY=VALUES, as in --vary seed=1..10");
  }
  const study::Shard shard = arguments.shard ? parse_shard(*arguments.shard) : study::Shard{};
  study::SweepPlan plan(arguments.scenario.path,
                        {arguments.grid.varied, arguments.grid.zip, arguments.scenario.settings},
                        arguments.scenario.allow_plugins);
  const std::unique_ptr<study::Ranks> ranks = study::join_ranks(arguments.shard.has_value());
  const int cores = cores_to_use(arguments.threads, ranks.get());
  if (ranks && ranks->rank() != 0) {
    serve_sweep(plan, *ranks, cores);
    ranks->finish();
    return ExitStatus::kDone;
  }

  study::Sweep sweep = plan.prepare(with_progress(cores, "points read"));
  const study::SweepFolder folder(arguments.out, sweep);
  if (lower_case(arguments.out).ends_with(".csv")) {
    print_warnings({fmt::format("--out names a folder, so the table will be {}",
                                folder.table_path().string())});
  }
  auto json = optional_output(arguments.scenario.json, sweep.inputs);
  if (json && (json->collides_with(OutputFile(folder.table_path())) ||
               json->collides_with(OutputFile(folder.manifest_path())))) {
    throw InputError("--json names a file that the sweep keeps in --out; choose another name");
  }
  ReportFile page(arguments.report, sweep.inputs,
                  {{"--json", json},
                   {"--out", std::optional<OutputFile>(folder.table_path())},
                   {"--out", std::optional<OutputFile>(folder.manifest_path())}});
  SweepWarnings warnings;
  warnings.review(sweep);  // A typo in one value should be seen before a long sweep starts.

  // Publishing now means that a sweep that is killed does not leave an earlier sweep's table
  // behind.
  folder.publish(sweep);
  const std::int64_t ran =
      lead_sweep(plan, sweep, folder, shard, ranks.get(), with_progress(cores, "points"));
  folder.publish(sweep);
  warnings.review(sweep);
  if (arguments.scenario.json != "-") {
    print_answer(report::summarize(sweep) + describe_completion(sweep, ran, folder));
  }
  page.write_beside(json, sweep);
  if (ranks) ranks->finish();
  return status_of_shard(sweep, shard);
}

}  // namespace

void add_sweep_command(Command program) {
  Command command = program.add_command(
      "sweep", "Run a scenario over lists of values: on all cores, under mpirun, or in shards",
      "sennit sweep examples/incast.toml --vary job.0.size=1MB,4MB --vary seed=1..5 --out incast");
  const auto arguments = std::make_shared<SweepArguments>();
  arguments->scenario.add_to(command);
  arguments->grid.add_to(command);
  command.require("--out", arguments->out,
                  "The folder for results.csv. Points that it already holds are not run again");
  command.option("--shard", arguments->shard, "I/N: run every N-th point, as one task of an array");
  add_report_option(command, arguments->report);
  add_threads_option(command, arguments->threads);
  command.on_run([arguments] { return run_sweep(*arguments); });
}

}  // namespace sennit::cli
