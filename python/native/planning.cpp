#include "bindings.h"
#include "report/plans.h"

namespace sennit::python {
namespace {

using ScenarioSource = std::tuple<std::string, bool, std::vector<std::string>>;

/// Runs a planner without the GIL, and returns its JSON and its summary. KeyboardInterrupt stops
/// the search, which then gives the best so far. Any other exception passes through.
template <class Planner, class Question>
py::tuple run_planner(Planner planner, const ScenarioSource& source, bool allow_plugins,
                      int threads, const py::object& progress, const Question& question) {
  auto next_check = std::chrono::steady_clock::now();
  const bool has_progress = !progress.is_none();
  const auto go_on = [&](const study::PlanProgress& now) {
    if (std::chrono::steady_clock::now() < next_check) return true;
    next_check = std::chrono::steady_clock::now() + kSignalInterval;
    try {
      check_signals();
      if (!has_progress) return true;
      const py::gil_scoped_acquire gil;
      progress(now.runs, now.max_runs, now.best_step_s);
      return true;
    } catch (const py::error_already_set& error) {
      const py::gil_scoped_acquire gil;
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      return false;
    }
  };
  std::string json;
  std::string summary;
  {
    const py::gil_scoped_release released;
    const auto plan = planner(std::apply(read_document, source).allowing_plugins(allow_plugins),
                              question, {.threads = threads, .go_on = go_on});
    json = report::to_json(plan);
    summary = report::summarize(plan);
  }
  return py::make_tuple(json, py::bytes(summary).attr("decode")("utf-8", "replace"));
}

py::tuple plan_layout(const ScenarioSource& source, bool allow_plugins, int threads,
                      const py::object& progress, std::optional<std::string> job,
                      std::vector<std::string> freed, std::optional<int> runs, int top,
                      std::optional<std::string> framework) {
  return run_planner(
      study::plan_layout, source, allow_plugins, threads, progress,
      study::LayoutQuestion{top, std::move(job), std::move(freed), std::move(framework), runs});
}

py::tuple plan_fabric(const ScenarioSource& source, bool allow_plugins, int threads,
                      const py::object& progress, std::optional<std::string> job,
                      std::vector<std::string> freed, std::optional<int> runs, double within,
                      std::vector<std::string> conditions) {
  return run_planner(
      study::plan_fabric, source, allow_plugins, threads, progress,
      study::FabricQuestion{within, std::move(job), std::move(freed), std::move(conditions), runs});
}

}  // namespace

void bind_planning(py::module_& module) {
  module.def("plan_layout", plan_layout);
  module.def("plan_fabric", plan_fabric);
  module.attr("max_listed_layouts") = study::kMaxListedLayouts;
  module.attr("max_plan_runs") = study::kMaxPlanRuns;
}

}  // namespace sennit::python
