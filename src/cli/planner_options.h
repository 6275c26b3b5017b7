#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/scenario_options.h"
#include "study/plan/trial.h"

namespace sennit::cli {

/// What `plan layout` and `plan fabric` both take.
struct PlannerOptions {
  ScenarioOptions scenario;
  std::optional<std::string> job;
  std::vector<std::string> freed;
  std::optional<std::string> report;
  std::int64_t runs = 0;  // These two are 0 if their flags are not given.
  std::int64_t threads = 0;

  /// `keys` is an example for --free.
  void add_to(Command& command, const std::string& job_help, std::string_view keys);

  [[nodiscard]] std::optional<int> max_runs() const {
    return runs > 0 ? std::optional(static_cast<int>(runs)) : std::nullopt;
  }
};

/// What a planner's command is given on rank 0.
struct PlannerContext {
  const scenario::Document& document;
  std::vector<std::filesystem::path> inputs;  // No output may replace one of these.
  int cores = 1;
  study::Ranks* ranks = nullptr;

  /// They show progress until they are destroyed, and stop the search on Ctrl-C.
  [[nodiscard]] study::PlanOptions options() const;
};

/// Calls `lead` on rank 0, and has any other ranks run its trials.
ExitStatus run_planner(const PlannerOptions& options,
                       const std::function<ExitStatus(const PlannerContext&)>& lead);

}  // namespace sennit::cli
