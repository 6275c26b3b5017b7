#include "collective/plan.h"

#include <fmt/core.h>

#include "collective/names.h"
#include "core/error.h"

namespace sennit::collective {
namespace {

/// Keeps step numbers well inside an int.
constexpr int kMaxRanksOrSegments = 1 << 24;
constexpr int kMaxStepsInPhase = 1 << 29;

bool is_empty(const Phases& phases) {
  return phases[0].pattern == nullptr && phases[1].pattern == nullptr;
}

Phases or_reversed(const Phases& own, const Phases& opposite) {
  if (!is_empty(own)) return own;
  const auto turn = [](Phase phase) { return Phase{phase.pattern, !phase.backwards}; };
  return {turn(opposite[1]), turn(opposite[0])};
}

Phases phases_of(Operation operation, const Algorithm& algorithm) {
  switch (operation) {
    case Operation::kAllReduce:
      return algorithm.all_reduce;
    case Operation::kAllGather:
      return algorithm.all_gather;
    case Operation::kBroadcast:
      return algorithm.broadcast;
    case Operation::kScatter:
      return algorithm.scatter;
    case Operation::kAllToAll:
      return algorithm.all_to_all;
    case Operation::kReduceScatter:
      return or_reversed(algorithm.reduce_scatter, algorithm.all_gather);
    case Operation::kReduce:
      return or_reversed(algorithm.reduce, algorithm.broadcast);
    case Operation::kGather:
      return or_reversed(algorithm.gather, algorithm.scatter);
  }
  return {};
}

void require_within(std::string_view what, std::int64_t value, int min, int max) {
  if (value >= min && value <= max) return;
  throw InputError(
      fmt::format("a collective's {} must be from {} to {}, not {}", what, min, max, value));
}

Shape checked_shape(const Spec& spec) {
  if (!supports(spec.operation, *spec.algorithm)) {
    throw InputError(
        fmt::format("{} has no \"{}\" algorithm", name(spec.operation), spec.algorithm->name));
  }
  require_within("rank count", spec.ranks, 1, kMaxRanksOrSegments);
  require_within("root", spec.root, 0, spec.ranks - 1);
  require_within("segment count", spec.segments, 1, kMaxRanksOrSegments);
  if (spec.elements < 0) throw InputError("a collective's size cannot be negative");
  const auto segments = static_cast<int>(std::min<std::int64_t>(spec.segments, spec.elements));
  return {spec.ranks, spec.root, segments, Slices(spec.elements, spec.ranks), spec.parameters};
}

}  // namespace

Plan::Plan(const Spec& spec) : spec_(spec), shape_(checked_shape(spec)) {
  if (spec.ranks == 1 || spec.elements == 0) return;
  auto* numbered = phases_.begin();
  for (const Phase& phase : phases_of(spec.operation, *spec.algorithm)) {
    if (phase.pattern == nullptr) continue;
    if (phase.pattern->step_count == nullptr || phase.pattern->fill == nullptr) {
      throw InputError("has a pattern that lacks its step_count or its fill");
    }
    const int count = phase.pattern->step_count(shape_);
    require_within("step count", count, 0, kMaxStepsInPhase);
    if (count > 0) *numbered++ = {phase, step_count_, count};
    step_count_ += count;
  }
}

StepRange Plan::steps(int rank) const {
  StepRange all{step_count_, 0};
  for (const NumberedPhase& phase : phases_) {
    if (phase.pattern == nullptr) break;
    const StepRange own = steps_in(phase, rank);
    all = {std::min(all.begin, own.begin), own.end};
  }
  return all;
}

StepRange Plan::steps_in(const NumberedPhase& phase, int rank) const {
  StepRange own{0, phase.step_count};
  if (phase.pattern->steps != nullptr) own = phase.pattern->steps(shape_, rank);
  if (phase.backwards) own = {phase.step_count - own.end, phase.step_count - own.begin};
  return {phase.first_step + own.begin, phase.first_step + own.end};
}

void Plan::fill_step(int rank, int step, Step& out) const {
  out.sends.clear();
  out.receives.clear();
  if (step < 0 || step >= step_count_) return;
  const NumberedPhase& phase = phase_at(step);
  const int within = step - phase.first_step;
  if (!phase.backwards) return phase.pattern->fill(shape_, rank, within, out);

  phase.pattern->fill(shape_, rank, phase.step_count - 1 - within, out);
  out.sends.swap(out.receives);
  const Action action = reduces(spec_.operation) ? phase.pattern->action_backwards : Action::kCopy;
  for (Transfer& send : out.sends) send.action = action;
  for (Transfer& receive : out.receives) receive.action = action;
}

bool Plan::keeps_chunks() const {
  return std::ranges::all_of(phases_, [](const Phase& phase) {
    return phase.pattern == nullptr || phase.pattern->keeps_chunks;
  });
}

int Plan::fan_out() const {
  if (spec_.algorithm->graph == Graph::kMesh) return std::max(spec_.ranks - 1, 1);
  return spec_.algorithm->graph == Graph::kTree ? 2 : 1;
}

std::int64_t Plan::size_of(Space space, int rank) const {
  if (space == Space::kArray) return spec_.elements;
  if (spec_.operation != Operation::kAllToAll) return 0;
  if (space == Space::kResult) return spec_.ranks * slices().count(rank);
  return relays(spec_.operation, *spec_.algorithm) ? spec_.ranks * slices().count(0) : 0;
}

bool supports(Operation operation, const Algorithm& algorithm) {
  return !is_empty(phases_of(operation, algorithm));
}

bool relays(Operation operation, const Algorithm& algorithm) {
  return std::ranges::any_of(phases_of(operation, algorithm), [](const Phase& phase) {
    return phase.pattern != nullptr && phase.pattern->uses_relay;
  });
}

double bus_factor(Operation operation, int ranks) {
  if (operation == Operation::kBroadcast || operation == Operation::kReduce) return 1;
  const double others = static_cast<double>(ranks - 1) / ranks;
  return operation == Operation::kAllReduce ? 2 * others : others;
}

}  // namespace sennit::collective
