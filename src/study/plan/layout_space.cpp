// Reading a LayoutSpace from a scenario, and judging its layouts. layout_choices.cpp lists them.
#include "study/plan/layout_space.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "scenario/read_crossing.h"
#include "scenario/read_schedule.h"

namespace sennit::study {
namespace {

constexpr auto kLayoutKeys = std::to_array<std::string_view>(
    {"tp", "cp", "pp", "dp", "ep", "expert_tp", "micro_batch", "schedule", "interleave",
     "stage_layers", "recompute", "recompute_layers", "sharding", "shard_replicas", "reshard"});

std::string rounded_bytes(double bytes) {
  return format_bytes(std::llround(std::min(bytes, 1e18)));
}

}  // namespace

std::vector<SearchKey> layout_search_keys(int job) {
  std::vector<SearchKey> keys;
  keys.reserve(kLayoutKeys.size());
  for (const std::string_view key : kLayoutKeys)
    keys.push_back({key, fmt::format("job.{}.{}", job, key)});
  return keys;
}

LayoutSpace::LayoutSpace(const scenario::Document& document, int job, OpenKeys keys,
                         const Framework* framework)
    : keys_(std::move(keys)),
      framework_(framework),
      reader_(document, job),
      traffic_(reader_.context(), reader_.registry()) {
  read_base();
  read_fixed();
  read_schedules();
  for (const auto& site : gpus_by_site(reader_.context()))
    site_sizes_.push_back(static_cast<int>(site.size()));
  if (framework_ == nullptr) return;
  if (const std::string_view lacked = framework_->lacks(setup_, Settled::kNothing);
      !lacked.empty()) {
    throw InputError(
        fmt::format("--export {}: the job needs what that lacks: {}", framework_->name, lacked));
  }
}

/// Reads all that no layout changes, under the one layout that every job can have.
void LayoutSpace::read_base() {
  std::vector<Edit> edits{{"global_batch", Value{std::int64_t{reader_.context().ranks}}},
                          {"expert_skew"}};
  for (const std::string_view key : kLayoutKeys) edits.push_back({std::string(key)});
  setup_ = reader_.read(edits);
  plain_schedule_ = setup_.schedule;
  scenario::Section& job = reader_.stated();
  setup_.global_batch = job.integer("global_batch");
  if (!setup_.model.experts) {
    // The reader refuses these, and would do so for every layout.
    std::erase_if(edits, [](const Edit& edit) {
      return edit.key.starts_with("expert_") || edit.key == "ep";
    });
    static_cast<void>(reader_.read(edits));
    return;
  }
  const double max_skew = 1.0 * setup_.model.experts->count / setup_.model.experts->top_k;
  setup_.expert_skew = job.says_word("expert_skew", false)
                           ? std::vector<double>()
                           : job.numbers("expert_skew", {.max = max_skew});
}

void LayoutSpace::read_fixed() {
  scenario::Section& job = reader_.stated();
  for (const std::string_view key : kLayoutKeys) {
    if (keys_.is_open(key) || key == "schedule") continue;
    if (key == "stage_layers") {
      fixed_layers_ = job.integers(key);
    } else if (key == "reshard") {
      fixed_[key] = job.flag(key) ? 1 : 0;
    } else if (key == "sharding" && !job.has(key)) {
      fixed_[key] = static_cast<int>(setup_.software.sharding);  // [software] states it.
    } else {
      const bool is_word = key == "sharding" || key == "recompute";
      fixed_[key] = is_word ? static_cast<int>(job.choice(key)) : job.integer(key);
    }
  }
  if (!job.is_auto("across_sites")) {
    setup_.across_sites = scenario::kCrossings[job.choice("across_sites")];
  }
}

void LayoutSpace::read_schedules() {
  scenario::Section& job = reader_.stated();
  if (!keys_.is_open("schedule")) {
    schedules_.push_back(scenario::read_schedule_type(job));
    return;
  }
  // Of schedules that give the same order, the first is kept. So the plain ones go first.
  std::vector types = reader_.registry().all<training::ScheduleType>();
  std::ranges::stable_sort(types, {}, [&](const training::ScheduleType* type) {
    return std::pair(type->name != setup_.schedule_name, type->keys.size());
  });
  const auto is_asked_for = [&](const training::ScheduleType* type) {
    return std::ranges::any_of(type->keys, [&](const Key& key) { return job.has(key.name); });
  };
  if (std::ranges::any_of(types, is_asked_for)) std::erase_if(types, std::not_fn(is_asked_for));
  for (const training::ScheduleType* type : types) {
    job.add_keys(type->keys);
    schedules_.emplace_back(type->name, type->read(job));
  }
}

std::vector<LayoutSpace::Node> LayoutSpace::children(const Node& parent,
                                                     const std::function<bool()>& go_on) {
  const auto settled = static_cast<Settled>(static_cast<int>(parent.settled) + 1);
  std::vector<Layout> layouts;
  if (settled == Settled::kDegrees) layouts = degrees(go_on);
  if (settled == Settled::kSharding) layouts = shardings(parent.layout);
  if (settled == Settled::kPipeline) layouts = pipelines(parent.layout);
  if (settled == Settled::kAll) layouts = recomputations(parent.layout);
  std::vector<Node> nodes;
  for (Layout& layout : layouts) {
    if (settled == Settled::kDegrees && !go_on()) break;
    if (!suits_framework(layout, settled)) continue;
    has_roomy_degrees_ = has_roomy_degrees_ || settled == Settled::kSharding;
    Forecast step = forecast_step(setup_of(layout), settled, traffic_);
    step.bound = std::max(step.bound, parent.step.bound);
    step.estimate = std::max(step.estimate, step.bound);
    nodes.push_back({std::move(layout), settled, step});
  }
  return nodes;
}

std::vector<Edit> LayoutSpace::edits_for(const Layout& layout) const {
  std::vector<Edit> edits = keys_of(layout, setup_.model.experts.has_value());
  std::erase_if(edits, [&](const Edit& edit) { return !keys_.is_open(edit.key); });
  // These say what selective recomputation would repeat, if the layout had any.
  if (keys_.is_open("recompute") && layout.recompute != training::Recompute::kSelective) {
    edits.push_back({"recompute_modules"});
  }
  return edits;
}

bool LayoutSpace::accepts(const Layout& layout) {
  try {
    const training::TrainingSetup setup = reader_.read(edits_for(layout));
    return framework_ == nullptr ||
           std::ranges::all_of(
               std::array{Settled::kDegrees, Settled::kSharding, Settled::kPipeline, Settled::kAll},
               [&](Settled step) { return framework_->lacks(setup, step).empty(); });
  } catch (const InputError& error) {
    refusal_ = error.what();
    return false;
  }
}

const training::TrainingSetup& LayoutSpace::setup_of(const Layout& layout) {
  const auto schedule =
      std::ranges::find(schedules_, layout.schedule, [](const auto& named) { return named.first; });
  setup_.schedule = schedule == schedules_.end() ? plain_schedule_ : schedule->second;
  setup_.schedule_name = layout.schedule;
  setup_.grid = layout.grid;
  setup_.micro_batch = layout.micro_batch;
  setup_.software.sharding = layout.sharding;
  setup_.reshards = layout.reshards;
  setup_.interleave = layout.interleave;
  setup_.chunk_layers = layout.stage_layers;
  setup_.recompute = layout.recompute;
  setup_.recompute_layers = layout.recompute_layers;
  const auto [entry, is_new] = expert_nodes_.try_emplace({layout.grid.ep, layout.grid.expert_tp});
  if (is_new) entry->second = nodes_of_expert_group(reader_.context(), layout.grid);
  setup_.expert_nodes = entry->second;
  return setup_;
}

bool LayoutSpace::suits_framework(const Layout& layout, Settled step) {
  if (framework_ == nullptr) return true;
  const std::string_view lacked = framework_->lacks(setup_of(layout), step);
  if (!lacked.empty()) kept_out_.insert(lacked);
  return lacked.empty();
}

bool LayoutSpace::fits(const Layout& layout) {
  return note_memory(layout, Settled::kAll, memory_usage_of(setup_of(layout)));
}

/// Whatever the schedule and the split, the stages together hold the weights and one micro-batch.
bool LayoutSpace::could_fit(Layout layout) {
  if (allows("recompute", static_cast<int>(training::Recompute::kFull))) {
    layout.recompute = training::Recompute::kFull;
  } else {
    layout.recompute = static_cast<training::Recompute>(fixed_.at("recompute"));
  }
  layout.stage_layers = split_layers(setup_.model, setup_.sequence, layout.grid.pp);
  training::TrainingSetup one = setup_of(layout);
  one.global_batch = layout.micro_batch * layout.grid.dp;
  const double share = 1.0 / layout.grid.pp;
  training::MemoryUsage mean;
  for (const training::MemoryUsage& stage : memory_usage_by_stage(one)) {
    mean = {mean.weights + share * stage.weights, mean.activations + share * stage.activations,
            mean.fragmentation + share * stage.fragmentation, stage.buffers};
  }
  // A V schedule keeps one copy of a tied embedding, where this counted two.
  const bool may_hold_less = setup_.model.tied && layout.grid.pp > 1;
  return may_hold_less || note_memory(layout, Settled::kSharding, mean);
}

bool LayoutSpace::note_memory(const Layout& layout, Settled settled,
                              const training::MemoryUsage& usage) {
  if (usage.total() <= static_cast<double>(setup_.node.memory)) return true;
  // A whole layout says more than a bound on a part of one, which may be invalid in other ways.
  if (!closest_ || settled > closest_->settled ||
      (settled == closest_->settled && usage.total() < closest_->usage.total()))
    closest_ = {layout, settled, usage};
  return false;
}

std::string LayoutSpace::why_empty() const {
  if (!refusal_.empty()) return fmt::format("No layout is valid: {}.", refusal_);
  // If some degrees could fit, but no whole layout was weighed, memory is not what stands in the
  // way.
  if (closest_ && (closest_->settled == Settled::kAll || !has_roomy_degrees_)) {
    const auto& [layout, settled, usage] = *closest_;
    return fmt::format(
        "No layout fits in memory. The nearest, {}, with sharding {} and recompute {}, needs {}{} "
        "of a GPU's {}: {} for weights and their state, and {} for activations and buffers.",
        layout.degrees(), layout.shards(), layout.recomputation(),
        settled == Settled::kAll ? "" : "at least ", rounded_bytes(usage.total()),
        format_bytes(setup_.node.memory), rounded_bytes(usage.weights),
        rounded_bytes(usage.total() - usage.weights));
  }
  std::string reason = fmt::format(
      "No layout has the fixed keys, and divides {}, a batch of {} and the model{}.",
      format_count(reader_.context().ranks, "GPU"), format_count(setup_.global_batch, "sequence"),
      site_sizes_.size() > 1 ? " among the sites" : "");
  if (!kept_out_.empty()) {
    reason = fmt::format("No layout suits both the fixed keys and {}.", framework_->name);
  }
  try {
    static_cast<void>(reader_.read({}));
  } catch (const InputError& error) {
    reason += fmt::format(" With the open keys at their defaults, {}.", error.what());
  }
  return reason;
}

}  // namespace sennit::study
