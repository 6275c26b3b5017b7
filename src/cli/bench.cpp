#include <cmath>
#include <csignal>
#include <cstdio>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/bench_rank.h"
#include "cli/commands.h"
#include "collective/names.h"
#include "comm/bootstrap/secrets.h"
#include "comm/failure.h"
#include "core/error.h"
#include "core/version.h"
#include "io/output_file.h"

namespace sennit::cli {
namespace {

/// The table, in nccl-tests' columns, and the same figures as JSON.
class BenchReport {
 public:
  BenchReport(const BenchFlags& flags, const BenchPlan& plan, int ranks)
      : ranks_(ranks), checked_(flags.checked > 0) {
    const std::string_view operation = name(plan.calls[0].operation);
    if (flags.json) json_file_.emplace(*flags.json);
    json_ = {{"format", 1},
             {"version", version()},
             {"op", operation},
             {"ranks", ranks},
             {"buffers", flags.buffers}};
    heading_ = fmt::format(
        "# sennit {} {}: nRanks {} warmup iters: {} iters: {} agg iters: {} algorithm: {} "
        "precision: {} buffers: {}\n#\n",
        version(), operation, ranks, flags.warm_up, flags.iterations, flags.aggregated,
        flags.algorithm, flags.precision, flags.buffers);
    heading_ += fmt::format("#{:49}{:^34}{:^34}\n", "", "out-of-place", "in-place");
    heading_ += fmt::format("#{:>11}{:>14}{:>10}{:>8}{:>8}{}{}\n", "size", "count", "type", "redop",
                            "root", kTitles, kTitles);
    heading_ += fmt::format("#{:>11}{:>14}{:26}{}{}\n", "(B)", "(elements)", "", kUnits, kUnits);
  }

  void add_row(const comm::Call& call, BenchMeasurement out_of_place, BenchMeasurement in_place) {
    const std::string_view reduction = reduces(call.operation) ? name(call.reduction) : "none";
    const int root = has_root(call.operation) ? call.root : -1;
    nlohmann::ordered_json row = {{"size", bench_bytes(call, ranks_)},
                                  {"count", call.count},
                                  {"type", name(call.type)},
                                  {"redop", reduction},
                                  {"root", root},
                                  {"algorithm", comm::kAlgorithmNames[call.algorithm]},
                                  {"precision", call.fp8 ? "fp8" : "native"}};
    std::string line = fmt::format("{:12}{:14}{:>10}{:>8}{:8}", bench_bytes(call, ranks_),
                                   call.count, name(call.type), reduction, root);
    line += add_figures(call, out_of_place, row["out_of_place"]);
    line += add_figures(call, in_place, row["in_place"]);
    json_["rows"].push_back(std::move(row));
    print(std::exchange(heading_, {}) + line + "\n");
  }

  /// Adds rank 0's network counters and paths, if it used a network.
  void add_network(const sennit_counters& counters, std::span<const sennit_path> paths) {
    if (paths.empty()) return;
    json_["datagrams"] = {{"garbage", counters.garbage},
                          {"foreign", counters.foreign},
                          {"out_of_bounds", counters.out_of_bounds},
                          {"duplicates", counters.duplicates},
                          {"marked", counters.marked},
                          {"trimmed", counters.trimmed},
                          {"unauthentic", counters.unauthentic},
                          {"replayed", counters.replayed}};
    std::string text = "#\n# Datagrams at rank 0:";
    for (const auto& [kind, count] : json_["datagrams"].items())
      text += fmt::format(" {} {}", kind, count.dump());
    text += fmt::format(kPathColumns, "peer", "plane", "port", "state", "sent (B)", "received (B)",
                        "losses", "rtt (us)");
    for (const sennit_path& path : paths) {
      const std::string line = add_path(path);
      if (json_["paths"].size() <= kMaxPathsShown) text += line;
    }
    if (paths.size() > kMaxPathsShown)
      text +=
          fmt::format("\n# and {} more paths, which --json lists", paths.size() - kMaxPathsShown);
    print(text + "\n#\n");
  }

  ExitStatus finish() {
    const double mean = bus_rate_sum_ / static_cast<double>(2 * json_["rows"].size());
    print(fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n#\n", wrong_,
                      !checked_     ? "UNCHECKED"
                      : wrong_ == 0 ? "OK"
                                    : "FAILED",
                      mean / 1e9));
    if (json_file_) json_file_->save(json_.dump(2) + "\n");
    return wrong_ == 0 ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  static constexpr std::string_view kTitles = "      time   algbw   busbw  #wrong";
  static constexpr std::string_view kUnits = "      (us)  (GB/s)  (GB/s)        ";

  static constexpr std::string_view kPathColumns =
      "\n#{:>5}{:>16}{:>7}{:>9}{:>14}{:>14}{:>8}{:>10}";
  static constexpr std::size_t kMaxPathsShown = 64;

  std::string add_path(const sennit_path& path) {
    const char* state = std::array{"good", "retired", "down"}.at(path.state);
    json_["paths"].push_back({{"peer", path.peer},
                              {"plane", path.plane},
                              {"interface", path.interface_name},
                              {"source_port", path.source_port},
                              {"state", state},
                              {"packet_payload", path.packet_payload},
                              {"bytes_sent", path.bytes_sent},
                              {"bytes_received", path.bytes_received},
                              {"losses", path.losses},
                              {"round_trip_s", path.round_trip_s}});
    return fmt::format(kPathColumns, path.peer, path.interface_name, path.source_port, state,
                       path.bytes_sent, path.bytes_received, path.losses,
                       std::lround(path.round_trip_s * 1e6));
  }

  std::string add_figures(const comm::Call& call, BenchMeasurement measured,
                          nlohmann::ordered_json& json) {
    const double rate = static_cast<double>(bench_bytes(call, ranks_)) / measured.seconds;
    const double bus_rate = rate * bus_factor(call.operation, ranks_);
    bus_rate_sum_ += bus_rate;
    wrong_ += measured.wrong;
    json = {{"time_s", measured.seconds},
            {"algorithm_bytes_per_s", rate},
            {"bus_bytes_per_s", bus_rate},
            {"wrong", nullptr}};
    if (checked_) json["wrong"] = measured.wrong;
    return fmt::format(" {:9.2f} {:7.2f} {:7.2f} {:>7}", measured.seconds * 1e6, rate / 1e9,
                       bus_rate / 1e9, checked_ ? std::to_string(measured.wrong) : "N/A");
  }

  void print(const std::string& text) const {
    if (json_file_ && json_file_->is_standard_output()) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  int ranks_;
  bool checked_;
  std::optional<OutputFile> json_file_;
  nlohmann::ordered_json json_;
  std::string heading_;
  double bus_rate_sum_ = 0;
  std::int64_t wrong_ = 0;
};

/// Only rank 0 has a report.
ExitStatus run_bench_rank(const sennit_config& config, const BenchFlags& flags,
                          BenchReport* report) {
  try {
    const Comm comm(config);
    // Which algorithm is best is known only now that the ranks have found where they are.
    comm::Settings settings = comm::resolve_settings(config, comm::process_environment);
    settings.spans_hosts = comm.counters().paths > 0;
    const BenchPlan plan = plan_bench(flags, settings);
    BenchRank rank(comm, flags, plan);
    for (const comm::Call& call : plan.calls) {
      const BenchMeasurement out_of_place = rank.measure(call, false);
      const BenchMeasurement in_place = rank.measure(call, true);
      if (report != nullptr) report->add_row(call, out_of_place, in_place);
    }
    if (report != nullptr) report->add_network(comm.counters(), comm.paths());
  } catch (const sennit::Error& error) {
    if (error.status() == SENNIT_INVALID_ARGUMENT) throw InputError(error.what());
    throw;
  }
  return report != nullptr ? report->finish() : ExitStatus::kDone;
}

/// Ranks 1 and up, as children that end with this object or with this process.
class ChildRanks {
 public:
  ChildRanks() = default;
  ChildRanks(const ChildRanks&) = delete;
  ChildRanks& operator=(const ChildRanks&) = delete;
  ~ChildRanks() {
    for (const pid_t child : children_) kill(child, SIGKILL);
    for (const pid_t child : children_) waitpid(child, nullptr, 0);
  }

  void start(const sennit_config& config, const BenchFlags& flags) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) comm::fail_system_call("start a rank");
    if (child > 0) return children_.push_back(child);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      if (getppid() == parent) _exit(static_cast<int>(run_bench_rank(config, flags, nullptr)));
    } catch (const std::exception& error) {
      // Rank 0 sees and reports every failure, except those that are local to this process.
      const auto* failure = dynamic_cast<const sennit::Error*>(&error);
      const bool local = failure != nullptr ? failure->status() == SENNIT_SYSTEM_ERROR
                                            : dynamic_cast<const InputError*>(&error) == nullptr;
      if (local) fmt::print(stderr, "sennit: rank {}: {}\n", config.rank, error.what());
    }
    _exit(static_cast<int>(ExitStatus::kFailed));
  }

 private:
  std::vector<pid_t> children_;
};

ExitStatus run_bench(const BenchFlags& flags) {
  const bool launched = flags.ranks == 0 && comm::was_launched(comm::process_environment);
  const std::string own_root = "@sennit-bench-" + comm::bootstrap::random_secret();
  sennit_config config{};
  if (!launched) config.size = flags.ranks != 0 ? static_cast<int>(flags.ranks) : 2;
  if (!launched && !comm::process_environment("SENNIT_ROOT")) config.root = own_root.c_str();

  const comm::Settings settings = comm::resolve_settings(config, comm::process_environment);
  const BenchPlan plan = plan_bench(flags, settings);
  if (settings.rank != 0) return run_bench_rank(config, flags, nullptr);

  BenchReport report(flags, plan, settings.size);
  ChildRanks children;
  for (sennit_config child = config; ++child.rank < config.size;) children.start(child, flags);
  return run_bench_rank(config, flags, &report);
}

}  // namespace

void add_bench_command(Command program) {
  Command command =
      program.add_command("bench", "Time real collectives, with nccl-tests' flags and columns",
                          "sennit bench all-reduce --ranks 4 -b 8 -e 64M -f 2");
  const auto flags = std::make_shared<BenchFlags>();
  flags->add_to(command);
  command.on_run([flags] { return run_bench(*flags); });
}

}  // namespace sennit::cli
