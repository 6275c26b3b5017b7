#pragma once

#include <set>
#include <unordered_map>

#include "training/costs.h"
#include "training/outer_step.h"
#include "training/pass_writer.h"
#include "training/schedule.h"

namespace sennit::training {

/// What one pipeline stage does in a step.
class StagePlan {
 public:
  /// `setup` outlives the plan.
  StagePlan(const TrainingSetup& setup, CollectivePlanner& planner, int stage);
  StagePlan(const StagePlan&) = delete;
  StagePlan& operator=(const StagePlan&) = delete;

  /// The passes of one step.
  [[nodiscard]] std::int64_t length() const { return passes_in_order_ + (outer_ ? 4 : 2); }
  [[nodiscard]] ScheduledPass pass_at(int step, std::int64_t index) const;

  /// The stages that it sends to.
  [[nodiscard]] std::set<int> receivers() const;

  /// Sums one field of Pass over a step that has this many of DiLoCo's exchanges.
  [[nodiscard]] double sum(double Pass::*figure, double exchanges) const;
  /// Returns the mean time of each kind of pass, if none is in a pair.
  [[nodiscard]] PipelineTimes::Stage times() const;

 private:
  /// One pass serves all the slots of a form.
  struct Form {
    Pass pass;
    PassKind kind;
    std::int64_t times;
  };

  const TrainingSetup& setup_;
  PassContext context_;
  std::shared_ptr<const StageOrder> order_;
  std::int64_t passes_in_order_;
  Pass prologue_;
  std::vector<Form> forms_;
  std::unordered_map<std::uint64_t, std::size_t> places_;  // By Slot::form().
  Pass epilogue_;
  std::optional<OuterPasses> outer_;
  Pass nothing_;  // It takes the place of those around a local step.
};

}  // namespace sennit::training
