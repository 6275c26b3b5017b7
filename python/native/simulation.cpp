#include <sennit/optical.hpp>

#include "bindings.h"
#include "report/json.h"
#include "scenario/run_scenario.h"
#include "scenario/scenario.h"
#include "scenario/toml.h"

namespace sennit::python {
namespace {

/// A row of the array that _simulation.py describes.
struct FlowRow {
  std::int64_t job;
  std::int64_t from;
  std::int64_t to;
  std::int64_t bytes;
  double start_s;
  double end_s;
};

template <class T>
py::bytearray bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

std::vector<FlowRow> rows_of(const std::vector<sim::FlowRecord>& flows) {
  std::vector<FlowRow> rows;
  rows.reserve(flows.size());
  for (const sim::FlowRecord& flow : flows) {
    rows.push_back({flow.job, flow.from, flow.to, flow.size,
                    to_seconds(flow.start.time_since_epoch()),
                    flow.end ? to_seconds(flow.end->time_since_epoch())
                             : std::numeric_limits<double>::quiet_NaN()});
  }
  return rows;
}

/// Returns the command line's JSON, and the flows.
py::tuple simulate(const std::string& source, bool is_path,
                   const std::vector<std::string>& settings, int threads, bool keep_flows,
                   bool allow_plugins) {
  std::string json;
  std::vector<FlowRow> flows;
  {
    const py::gil_scoped_release released;
    const scenario::Scenario scenario = scenario::read_scenario(
        read_document(source, is_path, settings).allowing_plugins(allow_plugins));
    auto next_check = std::chrono::steady_clock::now() + kSignalInterval;
    const auto on_progress = [&](const sim::Progress&) {
      if (std::chrono::steady_clock::now() < next_check) return;
      check_signals();
      next_check = std::chrono::steady_clock::now() + kSignalInterval;
    };
    sim::Result result = scenario::run(
        scenario, {.threads = threads, .keep_flows = keep_flows, .on_progress = on_progress});
    const std::vector<std::string>& warnings = scenario.findings.warnings;
    result.warnings.insert(result.warnings.begin(), warnings.begin(), warnings.end());
    json = report::to_json(result, scenario.resolved);
    flows = rows_of(result.flows);
  }
  return py::make_tuple(json, bytes_of(flows));
}

/// Returns the makespan, its lower bound, and the slots' switches, durations and outputs.
py::tuple plan_optical(std::uintptr_t matrix, int ports, int switches, double reconfiguration,
                       int algorithm, std::optional<int> effort,
                       std::optional<std::uint64_t> seed) {
  optical::Problem problem{
      .ports = ports, .switches = switches, .reconfiguration = reconfiguration};
  const double* entry = at<double>(matrix);
  for (int source = 0; source < ports; ++source) {
    for (int destination = 0; destination < ports; ++destination, ++entry) {
      if (*entry != 0) problem.demands.push_back({source, destination, *entry});
    }
  }
  optical::Options options{static_cast<optical::Algorithm>(algorithm)};
  options.effort = effort.value_or(options.effort);
  options.seed = seed.value_or(options.seed);
  const optical::Plan plan = run_detached(
      [problem = std::move(problem), options] { return optical::plan(problem, options); });

  std::vector<int> on_switch;
  std::vector<double> durations;
  std::vector<int> outputs;
  for (int index = 0; index < std::ssize(plan.schedule); ++index) {
    for (const optical::Slot& slot : plan.schedule[index]) {
      on_switch.push_back(index);
      durations.push_back(slot.duration);
      outputs.insert(outputs.end(), slot.outputs.begin(), slot.outputs.end());
    }
  }
  return py::make_tuple(plan.makespan, plan.lower_bound, bytes_of(on_switch), bytes_of(durations),
                        bytes_of(outputs));
}

}  // namespace

scenario::Document read_document(const std::string& source, bool is_path,
                                 const std::vector<std::string>& settings) {
  if (is_path) return scenario::Document::load(source, settings);
  const auto origin = std::make_shared<Value::Source>(Value::Source{"scenario", {""}});
  return scenario::Document::of(scenario::parse_toml_value(source, origin), "", settings);
}

void bind_simulation(py::module_& module) {
  module.def("simulate", simulate);
  module.def("plan_optical", plan_optical);
  module.attr("max_threads") = sim::kMaxThreads;
  module.def("default_threads", sim::default_threads);
  module.def("suggest", [](std::string_view unknown, const std::vector<std::string>& choices) {
    return suggest(unknown, std::vector<std::string_view>(choices.begin(), choices.end()));
  });
}

}  // namespace sennit::python
