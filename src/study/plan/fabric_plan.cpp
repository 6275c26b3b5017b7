#include "study/plan/fabric_plan.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "study/plan/fabric_order.h"
#include "study/ruled_out.h"

namespace sennit::study {
namespace {

/// A run's cost grows with the GPUs, so the default number of runs falls with them.
constexpr std::int64_t kFabricGpuRuns = 1 << 15;
constexpr std::int64_t kMinFabricRuns = 48;
constexpr std::int64_t kMaxFabricRuns = 128;

/// Beyond this, one run of an oversubscribed fabric can take tens of seconds.
constexpr int kMaxGpusForLongShots = 1024;

int default_fabric_runs(const Value& root) {
  const Value* gpus = value_at(root, "fabric.gpus");
  const auto* count = gpus == nullptr ? nullptr : gpus->as<std::int64_t>();
  const std::int64_t runs =
      kFabricGpuRuns / std::max<std::int64_t>(count != nullptr ? *count : 1, 1);
  return static_cast<int>(std::clamp(runs, kMinFabricRuns, kMaxFabricRuns));
}

std::vector<Condition> conditions_of(std::span<const std::string> lists) {
  std::array<bool, kConditionNames.size()> is_named{};
  for (const std::string& list : lists) {
    for (const std::string_view name : split(list, ',')) {
      const auto* found = std::ranges::find(kConditionNames, trim(name));
      if (found == kConditionNames.end()) {
        throw InputError(fmt::format("--judge {}: there is no condition \"{}\"; {}", list, name,
                                     suggest(name, kConditionNames)));
      }
      is_named[found - kConditionNames.begin()] = true;
    }
  }
  std::vector conditions{Condition::kTidy};
  for (const Condition condition : {Condition::kScattered, Condition::kFaults}) {
    if (lists.empty() || is_named[static_cast<std::size_t>(condition)]) {
      conditions.push_back(condition);
    }
  }
  return conditions;
}

/// Reads the jobs on some design. A fault may name a part that only a few of them have.
scenario::Scenario read_on_any(const scenario::Document& document,
                               std::span<const JudgedFabric> fabrics) {
  std::vector<const FabricDesign*> designs;
  for (const JudgedFabric& fabric : fabrics) designs.push_back(&fabric.design);
  std::ranges::stable_sort(designs, std::greater{}, [](const FabricDesign* design) {
    return std::pair(design->is_stated, design->taper);
  });
  constexpr std::size_t kMaxTries = 8;
  std::string refusal;
  for (const FabricDesign* design : std::span(designs).first(std::min(designs.size(), kMaxTries))) {
    try {
      return scenario::read_scenario(edited(document, design->edits));
    } catch (const InputError& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  throw InputError(refusal);
}

void choose_jobs(const scenario::Scenario& scenario, const FabricQuestion& question,
                 FabricPlan& plan) {
  const int shown = find_job(scenario.resolved, question.job);
  plan.jobs = {shown};
  for (int job = 0; !question.job && job < std::ssize(scenario.simulation.jobs); ++job) {
    if (job != shown) plan.jobs.push_back(job);
  }
  plan.job_name = scenario.simulation.jobs[shown].name;
  plan.is_training =
      to_text(*value_at(scenario.resolved, fmt::format("job.{}.kind", shown))) == "training";
}

/// Memory is no matter of the fabric, so it rules out no design.
std::string problem_of(const Trial& trial) {
  if (!trial.point.is_complete()) {
    return fmt::format("{}: {}", trial.point.status, trial.point.message);
  }
  return std::ranges::count(trial.ruled_out(), kMissedSla) > 0 ? "a job misses its SLA" : "";
}

void record(FabricPlan& plan, FabricRun run, Trial trial) {
  JudgedFabric& fabric = plan.fabrics[run.fabric];
  const auto condition = static_cast<std::size_t>(run.condition);
  JudgedFabric::Run& kept = fabric.runs[condition].emplace();
  kept.problem = problem_of(trial);
  if (trial.point.status == Point::kFailed) {
    plan.warnings.push_back(
        fmt::format("{} could not be simulated: {}", fabric.design.name(), trial.point.message));
  }
  if (!trial.point.engine.empty()) plan.engine = trial.point.engine;
  if (!kept.problem.empty()) return;
  std::vector<double>& best = plan.best_steps_s[condition];
  best.resize(plan.jobs.size(), kUnknownTime);
  for (std::size_t job = 0; job < plan.jobs.size(); ++job) {
    best[job] = std::min(best[job], kept.steps_s.emplace_back(trial.step_s(plan.jobs[job])));
  }
  if (run.condition != Condition::kTidy) return;
  fabric.scenario = std::move(trial.scenario);
  fabric.warnings = std::move(trial.point.warnings);
}

void search_fabrics(const scenario::Document& document, const FabricQuestion& question,
                    TrialRunner& runner, FabricPlan& plan) {
  const scenario::Scenario scenario = read_on_any(document, plan.fabrics);
  choose_jobs(scenario, question, plan);
  for (JudgedFabric& fabric : plan.fabrics) {
    prefer_flows(document.root, scenario.engines, fabric.design.edits);
    if (!fabric.design.is_stated) forget_measured_steps(document.root, fabric.design.edits);
  }
  const bool is_large = scenario.simulation.topology->gpu_count() > kMaxGpusForLongShots;
  const FabricDepth usual = is_large ? FabricDepth::kLikely : FabricDepth::kCheaper;
  const FabricDepth depth = question.runs ? FabricDepth::kAll : usual;
  const int width = std::max(4, runner.runs_left() / 32);
  while (runner.runs_left() > 0 && runner.go_on()) {
    std::vector<FabricRun> round = next_fabric_runs(plan, width, depth);
    if (round.empty()) break;
    round.resize(std::min<std::size_t>(round.size(), runner.runs_left()));
    std::vector<TrialRequest> requests;
    requests.reserve(round.size());
    for (const FabricRun& run : round) {
      requests.push_back({plan.fabrics[run.fabric].design.edits, run.condition});
    }
    runner.run(requests, [&](std::size_t index, Trial trial) {
      record(plan, round[index], std::move(trial));
    });
    runner.note_best(plan.best_step_s(Condition::kTidy).value_or(kUnknownTime));
  }
}

}  // namespace

std::optional<double> JudgedFabric::step_s(Condition condition) const {
  const std::optional<Run>& done = run(condition);
  return done && done->problem.empty() ? std::optional(done->steps_s.front()) : std::nullopt;
}

std::optional<double> FabricPlan::best_step_s(Condition condition) const {
  const std::vector<double>& best = best_steps_s[static_cast<std::size_t>(condition)];
  return best.empty() ? std::nullopt : std::optional(best.front());
}

double FabricPlan::excess(const JudgedFabric& fabric, Condition condition) const {
  if (!fabric.step_s(condition)) return kUnknownTime;
  const std::vector<double>& best = best_steps_s[static_cast<std::size_t>(condition)];
  double most = 0;
  for (std::size_t job = 0; job < best.size(); ++job) {
    const double step = fabric.run(condition)->steps_s[job];
    if (step > best[job]) most = std::max(most, step / best[job] - 1);
  }
  return most;
}

double FabricPlan::worst_excess(const JudgedFabric& fabric) const {
  double worst = 0;
  for (const Condition condition : conditions) {
    if (fabric.run(condition)) worst = std::max(worst, excess(fabric, condition));
  }
  return worst;
}

const JudgedFabric* FabricPlan::nearest_miss() const {
  const JudgedFabric* nearest = nullptr;
  for (const JudgedFabric& fabric : fabrics) {
    if (standing(fabric) != Standing::kMisses) continue;
    if (nearest == nullptr || worst_excess(fabric) < worst_excess(*nearest)) nearest = &fabric;
  }
  return nearest;
}

FabricPlan::Standing FabricPlan::standing(const JudgedFabric& fabric) const {
  Standing standing = Standing::kWithin;
  for (const Condition condition : conditions) {
    if (!fabric.run(condition)) {
      standing = Standing::kOpen;
    } else if (excess(fabric, condition) > within) {
      return Standing::kMisses;
    }
  }
  return standing;
}

std::vector<const JudgedFabric*> FabricPlan::answers() const {
  std::vector<const JudgedFabric*> list;
  for (const JudgedFabric& fabric : fabrics) {
    if (standing(fabric) == Standing::kWithin) list.push_back(&fabric);
  }
  std::ranges::stable_sort(list, {}, [](const JudgedFabric* fabric) {
    return std::pair(fabric->usd(), fabric->step_s(Condition::kTidy));
  });
  return list;
}

int FabricPlan::cheaper_untried(bool only_doubtful) const {
  const std::vector<const JudgedFabric*> list = answers();
  return static_cast<int>(std::ranges::count_if(fabrics, [&](const JudgedFabric& fabric) {
    const auto casts_doubt = [&](const JudgedFabric& other) {
      return other.design.covers(fabric.design) && standing(other) == Standing::kMisses;
    };
    return standing(fabric) == Standing::kOpen &&
           (!only_doubtful || std::ranges::any_of(fabrics, casts_doubt)) &&
           (list.empty() || fabric.usd() < list.front()->usd());
  }));
}

bool FabricPlan::is_on_frontier(const JudgedFabric& fabric, Condition condition) const {
  const std::optional<double> own = fabric.step_s(condition);
  return own && std::ranges::none_of(fabrics, [&](const JudgedFabric& other) {
           const std::optional<double> step = other.step_s(condition);
           return step && *step <= *own && other.usd() <= fabric.usd() &&
                  (*step < *own || other.usd() < fabric.usd());
         });
}

FabricPlan plan_fabric(const scenario::Document& document, const FabricQuestion& question,
                       const PlanOptions& options) {
  FabricPlan plan{.within = question.within,
                  .conditions = conditions_of(question.conditions),
                  .keys = open_keys(document.root, fabric_search_keys(), question.freed)};
  TrialRunner runner(document, options, question.runs.value_or(default_fabric_runs(document.root)));
  for (FabricDesign& design : fabric_designs(document, plan.keys, [&] { return runner.go_on(); })) {
    plan.fabrics.push_back({std::move(design)});
  }
  if (!runner.is_interrupted()) search_fabrics(document, question, runner, plan);
  runner.finish();
  plan.runs = runner.runs();
  plan.is_out_of_runs = runner.runs_left() == 0;
  plan.is_interrupted = runner.is_interrupted();
  if (const auto answers = plan.answers(); !answers.empty()) {
    std::ranges::copy(answers.front()->warnings, std::back_inserter(plan.warnings));
  }
  return plan;
}

}  // namespace sennit::study
