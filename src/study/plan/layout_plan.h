#pragma once

#include <optional>
#include <string>
#include <vector>

#include "study/plan/framework.h"
#include "study/plan/open_keys.h"

namespace sennit::study {

inline constexpr int kMaxListedLayouts = 1000;

/// A layout that is predicted to be less than this much slower than another may well be the faster.
/// docs/planning.md gives the measured runs that it rests on.
inline constexpr double kTooCloseToCall = 0.05;

struct LayoutQuestion {
  int top = 5;
  std::optional<std::string> job;
  std::vector<std::string> freed;        // As open_keys() takes them.
  std::optional<std::string> framework;  // Only layouts that it can run are searched.
  std::optional<int> runs;
};

struct TimedLayout {
  Layout layout;
  Trial trial;
  double step_s = 0;
  double bound_s = 0;
  std::optional<Export> exported;
};

/// The search for a training job's fastest layouts.
struct LayoutPlan {
  int job = 0;
  OpenKeys keys;
  bool frees_whole_layout = false;  // The scenario stated one, which was taken as the one to beat.
  std::string framework;
  std::vector<std::string> kept_out;  // What the framework lacks.
  std::vector<std::string> warnings;

  /// The fastest first. Of layouts with the same degrees, micro-batch and schedule, only the
  /// fastest is here.
  std::vector<TimedLayout> layouts;
  std::optional<TimedLayout> stated;  // The scenario's own, if keys were freed and it finishes.
  std::string why_none;               // If there are no layouts.

  int runs = 0;
  /// No layout that was left untried can be faster than this. It is kUnknownTime if none that could
  /// enter the list was left.
  double untried_bound_s = kUnknownTime;
  bool is_interrupted = false;

  /// Whether no layout of the space can be faster than the first.
  [[nodiscard]] bool is_proven() const {
    return !layouts.empty() && untried_bound_s >= layouts.front().step_s;
  }
  [[nodiscard]] bool is_too_close_to_call(const TimedLayout& other) const {
    return &other != &layouts.front() &&
           other.step_s < layouts.front().step_s * (1 + kTooCloseToCall);
  }
};

/// Throws an InputError if the scenario or the question is bad.
LayoutPlan plan_layout(const scenario::Document& document, const LayoutQuestion& question,
                       const PlanOptions& options);

}  // namespace sennit::study
