#pragma once

#include <map>
#include <vector>

#include "study/plan/corrections.h"
#include "study/plan/layout_plan.h"
#include "study/plan/layout_space.h"

namespace sennit::study {

/// Branch and bound over a LayoutSpace. Only a lower bound rules a layout out. Estimates decide the
/// order, so that the best layouts have been simulated if the runs are used up first.
///
/// It works in rounds whose size depends on the number of runs alone, and learns only between them.
/// So its answer is the same on any number of cores.
class LayoutSearch {
 public:
  /// `common` are the edits that every trial has.
  LayoutSearch(LayoutSpace& space, TrialRunner& runner, int job, std::vector<Edit> common, int top);

  /// Enters a layout that has been simulated already.
  void add(TimedLayout timed);

  void run();

  [[nodiscard]] std::vector<TimedLayout> fastest() const;
  [[nodiscard]] double untried_bound_s() const;
  /// By kind, the first reason that a simulated layout could not be listed, and how many had it.
  [[nodiscard]] const std::map<std::string, std::pair<std::string, int>>& setbacks() const {
    return setbacks_;
  }

 private:
  using Node = LayoutSpace::Node;
  using Degrees = std::array<int, 6>;
  using Family = std::pair<Degrees, std::string_view>;

  static Degrees degrees_of(const Layout& layout);
  static Family family_of(const Layout& layout);

  [[nodiscard]] double time_to_beat(const Node& node) const;
  [[nodiscard]] double expected(const Node& node) const;
  [[nodiscard]] bool may_expand() { return expansions_left_ > 0 && runner_.go_on(); }
  std::vector<Node> expand(const Node& node);
  std::vector<Node> next_round(std::size_t size);
  void learn(const Node& node, Trial trial);
  void tighten_bound();

  LayoutSpace& space_;
  TrialRunner& runner_;
  int job_;
  std::vector<Edit> common_;
  std::size_t top_;
  std::int64_t expansions_left_;

  std::vector<Node> open_;
  std::map<Family, TimedLayout> best_;
  double last_listed_s_ = kUnknownTime;
  double lost_bound_s_ = kUnknownTime;  // The least bound of those whose process failed.
  Corrections corrections_;
  std::map<std::string, std::pair<std::string, int>> setbacks_;
};

}  // namespace sennit::study
