#include "study/plan/trial.h"

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/json.h"
#include "scenario/scenario.h"
#include "sim/analysis/bare_step.h"
#include "sim/run.h"
#include "study/plan/conditions.h"
#include "study/ruled_out.h"

namespace sennit::study {
namespace {

/// Returns null if the part is missing.
const Value* part_of(const Value& parent, std::string_view part) {
  const auto* items = parent.as<Value::Array>();
  if (items == nullptr) return parent.find(part);
  const std::int64_t index = to_integer(part).value_or(-1);
  return index >= 0 && index < std::ssize(*items) ? &(*items)[index] : nullptr;
}

void apply_edit(Value& root, const Edit& edit) {
  static const auto source = std::make_shared<const Value::Source>(Value::Source{"planned"});
  if (!edit.value && value_at(root, edit.key) == nullptr) return;
  const std::vector<std::string_view> parts = split(edit.key, '.');
  Value* table = &root;
  for (const std::string_view part : std::span(parts).first(parts.size() - 1)) {
    auto* items = table->as<Value::Array>();
    table = items != nullptr ? &items->at(to_integer(part).value()) : &(*table)[part];
  }
  if (edit.value) {
    (*table)[parts.back()] = {edit.value->data, source};
  } else {
    table->as<Value::Table>()->remove_if(
        [&](const Value::Member& member) { return member.key == parts.back(); });
  }
}

std::string encode_request(const TrialRequest& request) {
  Value::Array edits;
  for (const auto& [key, value] : request.edits) {
    edits.push_back({value ? Value::Array{{key}, *value} : Value::Array{{key}}});
  }
  Value::Array items{{std::move(edits)},
                     {std::int64_t{static_cast<int>(request.condition)}},
                     {std::int64_t{request.job}}};
  if (request.time_to_beat != kUnknownTime) items.push_back({request.time_to_beat});
  return scenario::print_json({std::move(items)});
}

TrialRequest decode_request(const std::string& text) {
  const Value root = scenario::parse_json({"planned", text});
  const auto& items = std::get<Value::Array>(root.data);
  TrialRequest request{.condition = static_cast<Condition>(std::get<std::int64_t>(items[1].data)),
                       .job = static_cast<int>(std::get<std::int64_t>(items[2].data))};
  for (const Value& edit : std::get<Value::Array>(items[0].data)) {
    const auto& pair = std::get<Value::Array>(edit.data);
    request.edits.push_back({std::get<std::string>(pair[0].data),
                             pair.size() > 1 ? std::optional(pair[1]) : std::nullopt});
  }
  if (items.size() > 3) request.time_to_beat = std::get<double>(items[3].data);
  return request;
}

/// A planned scenario may be saved in any folder, so the paths that it resolves must be absolute.
void anchor_paths(Value& value) {
  if (value.source != nullptr && value.as<std::string>() != nullptr) {
    Value::Source source = *value.source;
    for (std::filesystem::path& folder : source.folders)
      folder = std::filesystem::current_path() / folder;
    value.source = std::make_shared<const Value::Source>(std::move(source));
  } else if (auto* items = value.as<Value::Array>()) {
    for (Value& item : *items) anchor_paths(item);
  } else if (auto* members = value.as<Value::Table>()) {
    for (Value::Member& member : *members) anchor_paths(member.value);
  }
}

double step_on_free_fabric(const sim::Simulation& simulation, int job) {
  const auto& training = dynamic_cast<const training::TrainingJob&>(*simulation.jobs[job].workload);
  // DiLoCo's steps have unequal weights in the mean.
  if (training.setup().diloco) return 0;
  const std::vector<sim::Span> path = bare_critical_path(simulation, job, training);
  return to_seconds(path.back().end - path.front().start) / training.setup().steps;
}

Trial run_trial(const scenario::Document& original, const TrialRequest& request, int threads) {
  try {
    scenario::Document document = edited(original, request.edits);
    anchor_paths(document.root);
    if (request.condition == Condition::kScattered) document = scattered(std::move(document));
    scenario::Scenario scenario = scenario::read_scenario(document);
    sim::Simulation& simulation = scenario.simulation;
    if (request.condition == Condition::kFaults) add_standing_faults(simulation);
    if (request.time_to_beat != kUnknownTime &&
        step_on_free_fabric(simulation, request.job) > request.time_to_beat) {
      return {{std::string(Trial::kPruned)}};
    }
    const sim::Result result = sim::run(simulation, {.threads = threads});
    return {point_of(result, scenario, scenario.prices.value_or(scenario::Prices{})),
            std::move(scenario.resolved)};
  } catch (const InputError& error) {
    return {{std::string(Point::kBadInput), error.what()}};
  }
}

/// An answer is the point on one line, and the scenario on the next.
Workers::Handler trial_runner(const scenario::Document& document) {
  return [&document](const std::string& task, int threads) {
    const Trial trial = run_trial(document, decode_request(task), threads);
    return encode(trial.point) + '\n' + scenario::print_json(trial.scenario);
  };
}

Trial decode_trial(const ProcessPool::Finished& finished) {
  std::string_view text = finished.output;
  Trial trial{point_of(take_line(text), finished.failure)};
  if (!text.empty()) trial.scenario = scenario::parse_json({"planned", text});
  return trial;
}

}  // namespace

const Value* value_at(const Value& root, std::string_view key) {
  const Value* value = &root;
  for (const std::string_view part : split(key, '.')) {
    if (value != nullptr) value = part_of(*value, part);
  }
  return value;
}

scenario::Document edited(scenario::Document document, std::span<const Edit> edits) {
  for (const Edit& edit : edits) apply_edit(document.root, edit);
  return document;
}

std::optional<double> Trial::figure(int job, std::string_view name) const {
  return point.figure(fmt::format("jobs.{}.{}", job, name));
}

double Trial::step_s(int job) const {
  if (!point.is_complete()) return kUnknownTime;
  return figure(job, "training.step_s").value_or(figure(job, "time_s").value_or(kUnknownTime));
}

std::vector<std::string> Trial::ruled_out() const {
  return reasons_against(point.status, point.figures, false);
}

TrialRunner::TrialRunner(const scenario::Document& document, const PlanOptions& options,
                         int max_runs)
    : options_(options),
      workers_(trial_runner(document), options.ranks, options.threads),
      progress_{.max_runs = max_runs} {}

void TrialRunner::run(std::span<const TrialRequest> requests,
                      const std::function<void(std::size_t, Trial)>& keep) {
  std::vector<std::string> tasks(requests.size());
  std::ranges::transform(requests, tasks.begin(), encode_request);
  std::vector<std::optional<Trial>> trials(requests.size());
  const auto store = [&](const ProcessPool::Finished& finished) {
    trials[finished.id] = decode_trial(finished);
    ++progress_.runs;
  };
  workers_.run(tasks, store, [this] { return go_on(); });
  for (std::size_t index = 0; index < trials.size(); ++index) {
    if (trials[index]) keep(index, std::move(*trials[index]));
  }
}

bool TrialRunner::go_on() {
  is_interrupted_ = is_interrupted_ || (options_.go_on && !options_.go_on(progress_));
  return !is_interrupted_;
}

void serve_trials(const scenario::Document& document, Ranks& ranks, int cores) {
  Workers::serve(trial_runner(document), ranks, cores);
}

}  // namespace sennit::study
