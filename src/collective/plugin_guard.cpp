#include "collective/plugin_guard.h"

#include <algorithm>

#include <fmt/core.h>

#include "collective/checker.h"
#include "collective/names.h"
#include "collective/tuner.h"
#include "core/error.h"

namespace sennit::collective {
namespace {

/// Each message is two transfers.
constexpr std::int64_t kTransferBudget = 1 << 21;

/// A larger collective is proved for this many rank counts, the largest that the algorithm fits.
constexpr int kStandInRankCounts = 2;

/// No known algorithm comes near this for so few ranks, and a proof takes time for each step.
constexpr int kMaxProvedSteps = 1 << 14;

bool fits(const Algorithm& algorithm, int ranks) {
  return algorithm.fits == nullptr || algorithm.fits(ranks);
}

void refuse_if_flawed(const Spec& spec, const std::optional<std::string>& flaw) {
  if (!flaw) return;
  throw InputError(fmt::format(
      "fails the checker as {} of {} elements on {} ranks{}: {}", name(spec.operation),
      spec.elements, spec.ranks,
      has_root(spec.operation) ? fmt::format(" with root {}", spec.root) : std::string(), *flaw));
}

}  // namespace

PluginGuard::PluginGuard() : built_in_(built_in_algorithms().all<Algorithm>()) {}

bool PluginGuard::is_built_in(const Algorithm& algorithm) const {
  return std::ranges::count(built_in_, &algorithm) > 0;
}

void PluginGuard::admit(const Spec& spec) {
  const Algorithm& algorithm = *spec.algorithm;
  if (!fits(algorithm, spec.ranks)) {
    throw InputError(fmt::format("cannot run on {} ranks", spec.ranks));
  }
  if (is_built_in(algorithm) || std::ranges::count(admitted_, spec) > 0) return;
  int proofs_left = spec.ranks <= kMaxCheckedRanks ? 1 : kStandInRankCounts;
  for (int ranks = std::min(spec.ranks, kMaxCheckedRanks); ranks > 1 && proofs_left > 0; --ranks) {
    if (!fits(algorithm, ranks)) continue;
    prove(spec, ranks);
    --proofs_left;
  }
  if (proofs_left == kStandInRankCounts) {
    throw InputError(
        fmt::format("cannot be proved, as it fits no rank count from 2 to {}", kMaxCheckedRanks));
  }
  refuse_if_flawed(spec, find_unmatched(Plan(spec), kTransferBudget));
  admitted_.push_back(spec);
}

/// The arrays have empty slices, equal ones and unequal ones.
void PluginGuard::prove(const Spec& spec, int ranks) {
  for (const int elements : {1, ranks, 2 * ranks + 1}) {
    const Spec small{spec.operation, spec.algorithm,    ranks,
                     elements,       spec.root % ranks, std::min(spec.segments, 3),
                     spec.parameters};
    if (std::ranges::count(proved_, small) > 0) continue;
    const Plan plan(small);
    refuse_if_flawed(small, plan.step_count() > kMaxProvedSteps
                                ? fmt::format("{} steps are too many to prove", plan.step_count())
                                : find_flaw(plan, Proof::kForSimulator));
    proved_.push_back(small);
  }
}

}  // namespace sennit::collective
