#include "study/plan/layout_plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "study/plan/layout_search.h"
#include "study/ruled_out.h"
#include "training/training_job.h"

namespace sennit::study {
namespace {

/// A run's cost grows with the GPUs, so the default number of runs falls with them.
constexpr int kLayoutGpuRuns = 1 << 18;
constexpr int kMinLayoutRuns = 48;
constexpr int kMaxLayoutRuns = 192;

/// The keys that give a layout its shape. One that changes makes the others' values pointless.
constexpr auto kShapeKeys = std::to_array<std::string_view>(
    {"tp", "cp", "pp", "dp", "ep", "expert_tp", "micro_batch", "interleave", "stage_layers"});

int find_training_job(const scenario::Document& document, const std::optional<std::string>& name) {
  const Value* jobs = document.root.find("job");
  if (jobs == nullptr || jobs->as<Value::Array>() == nullptr || jobs->as<Value::Array>()->empty()) {
    scenario::read_network(document);
    throw InputError(
        R"(there is no job to lay out; add [[job]] with kind = "training", a model, a sequence and a global_batch)");
  }
  const int job = find_job(document.root, name);
  const Value* kind = value_at(document.root, fmt::format("job.{}.kind", job));
  if (kind != nullptr && lower_case(to_text(*kind)) == "training") return job;
  scenario::read_scenario(document);  // A mistake in the scenario explains more.
  throw InputError(name ? fmt::format("--job {}: only a training job has a layout", *name)
                        : R"(no job has kind = "training", so there is no layout to plan)");
}

/// A file that states tp, cp and pp leaves no degree to search, so its layout is the one to beat.
bool states_whole_layout(const Value& root, std::span<const SearchKey> keys) {
  const std::span<const SearchKey> degrees = keys.first(3);
  return std::ranges::all_of(
             degrees, [&](const SearchKey& key) { return value_at(root, key.path) != nullptr; }) &&
         !std::ranges::all_of(degrees,
                              [&](const SearchKey& key) { return is_set_by_flag(root, key); });
}

void choose_keys(const Value& root, const LayoutQuestion& question, LayoutPlan& plan) {
  std::vector<SearchKey> keys = layout_search_keys(plan.job);
  SearchKey& sharding = *std::ranges::find(keys, "sharding", &SearchKey::name);
  if (value_at(root, sharding.path) == nullptr) sharding.path = "software.sharding";
  plan.frees_whole_layout = question.freed.empty() && states_whole_layout(root, keys);
  plan.keys =
      open_keys(root, keys, question.freed,
                std::span(kShapeKeys).first(plan.frees_whole_layout ? kShapeKeys.size() : 0));
  // Other jobs may rely on [software], and the job's own key overrides it.
  std::erase_if(plan.keys.removals,
                [](const Edit& edit) { return edit.key == "software.sharding"; });
}

/// A job that names no stack is timed on the one that it is exported to.
std::vector<Edit> defaults_for(const Framework& framework, const Value& root, int job) {
  std::vector<Edit> edits;
  const auto add = [&](std::string_view key, std::string_view word) {
    std::string path = fmt::format("job.{}.{}", job, key);
    const Value* stated = value_at(root, path);
    if (word.empty() || (stated != nullptr && lower_case(to_text(*stated)) != "auto")) return;
    edits.push_back({std::move(path), Value{std::string(word)}});
  };
  if (root.find("software") == nullptr) add("software", framework.name);
  add("gradient_dtype", framework.gradient_dtype);
  return edits;
}

/// Simulates the scenario as it stands, if it is whole. The search must then do no worse.
void try_stated(const scenario::Document& document, const std::vector<Edit>& edits,
                TrialRunner& runner, LayoutPlan& plan) {
  Layout layout;
  try {
    const scenario::Scenario whole = scenario::read_scenario(edited(document, edits));
    const workload::Workload& job = *whole.simulation.jobs[plan.job].workload;
    layout = layout_of(dynamic_cast<const training::TrainingJob&>(job).setup());
  } catch (const InputError&) {
    return;
  }
  runner.run(std::array{TrialRequest{edits}}, [&](std::size_t /*request*/, Trial trial) {
    const double step_s = trial.step_s(plan.job);
    if (trial.point.is_complete()) plan.stated = {layout, std::move(trial), step_s};
  });
}

std::string describe_setback(std::string_view kind, const std::string& message) {
  if (kind == kDoesNotFit)
    return "memory is short, with other jobs on the same GPUs or with an order that adapts to the "
           "sites";
  if (kind == kMissedSla) return "a job misses its SLA";
  return kind == Point::kBadInput ? message : fmt::format("{}: {}", kind, message);
}

void conclude(const LayoutSearch& search, const LayoutSpace& space, LayoutPlan& plan) {
  plan.layouts = search.fastest();
  plan.untried_bound_s = search.untried_bound_s();
  plan.kept_out.assign(space.kept_out().begin(), space.kept_out().end());
  for (const auto& [kind, setback] : search.setbacks()) {
    const auto& [message, count] = setback;
    if (plan.layouts.empty() && kind == Point::kBadInput && search.setbacks().size() == 1) {
      throw InputError(message);
    }
    plan.warnings.push_back(fmt::format("{} could not be ranked: {}", format_count(count, "layout"),
                                        describe_setback(kind, message)));
  }
  if (!plan.layouts.empty()) {
    const std::vector<std::string>& of_best = plan.layouts.front().trial.point.warnings;
    plan.warnings.insert(plan.warnings.end(), of_best.begin(), of_best.end());
  } else if (plan.is_interrupted) {
    plan.why_none = "The search was stopped before it had a layout.";
  } else if (!plan.warnings.empty()) {
    plan.why_none = fmt::format("No layout that was simulated will do: {}.", plan.warnings.front());
  } else {
    plan.why_none = space.why_empty();
    if (plan.untried_bound_s != kUnknownTime) {
      plan.why_none += " Some layouts were not examined; raise --runs.";
    }
  }
}

void export_layouts(const Framework& framework, const LayoutSpace& space, LayoutPlan& plan) {
  const bool spans_sites = !space.reader().context().is_in_one_site();
  for (TimedLayout& timed : plan.layouts) {
    timed.exported = export_layout(framework, space.reader().read(space.edits_for(timed.layout)),
                                   *value_at(timed.trial.scenario, fmt::format("job.{}", plan.job)),
                                   spans_sites);
  }
  if (plan.layouts.empty()) return;
  for (const std::string& warning : plan.layouts.front().exported->warnings) {
    plan.warnings.push_back(fmt::format("--export {}: {}", framework.name, warning));
  }
}

}  // namespace

LayoutPlan plan_layout(const scenario::Document& document, const LayoutQuestion& question,
                       const PlanOptions& options) {
  const Framework* framework = question.framework ? &find_framework(*question.framework) : nullptr;
  LayoutPlan plan{.job = find_training_job(document, question.job),
                  .framework = question.framework.value_or("")};
  choose_keys(document.root, question, plan);
  std::vector<Edit> edits;
  if (framework != nullptr) edits = defaults_for(*framework, document.root, plan.job);
  LayoutSpace space(edited(edited(document, edits), plan.keys.removals), plan.job, plan.keys,
                    framework);
  prefer_flows(document.root, space.reader().engines(), edits);

  const int usual =
      std::clamp(kLayoutGpuRuns / space.reader().context().ranks, kMinLayoutRuns, kMaxLayoutRuns);
  TrialRunner runner(document, options, question.runs.value_or(std::max(usual, 2 * question.top)));
  if (!plan.keys.removals.empty()) try_stated(document, edits, runner, plan);
  edits.insert(edits.end(), plan.keys.removals.begin(), plan.keys.removals.end());
  forget_measured_steps(document.root, edits);
  LayoutSearch search(space, runner, plan.job, edits, question.top);
  if (plan.stated && plan.stated->trial.ruled_out().empty() && space.accepts(plan.stated->layout)) {
    search.add(*plan.stated);
  }
  search.run();
  runner.finish();
  plan.runs = runner.runs();
  plan.is_interrupted = runner.is_interrupted();
  conclude(search, space, plan);
  if (framework != nullptr) export_layouts(*framework, space, plan);
  return plan;
}

}  // namespace sennit::study
