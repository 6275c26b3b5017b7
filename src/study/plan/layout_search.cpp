#include "study/plan/layout_search.h"

#include <algorithm>
#include <queue>

#include <fmt/core.h>

namespace sennit::study {
namespace {

/// A node takes about a thousandth of a run's time to expand.
constexpr std::int64_t kExpansionsForEachRun = 200;
constexpr std::int64_t kMinExpansions = 20'000;

constexpr int kMinRound = 8;

/// Each pick in a round makes the others of its degrees seem this much slower, since one result
/// says much about them all.
constexpr double kSiblingHandicap = 0.02;

/// The least key comes first, and of equal ones the earliest node.
using NodeQueue =
    std::priority_queue<std::tuple<double, std::size_t, int>,
                        std::vector<std::tuple<double, std::size_t, int>>, std::greater<>>;

}  // namespace

LayoutSearch::LayoutSearch(LayoutSpace& space, TrialRunner& runner, int job,
                           std::vector<Edit> common, int top)
    : space_(space),
      runner_(runner),
      job_(job),
      common_(std::move(common)),
      top_(top),
      expansions_left_(std::max(kMinExpansions, kExpansionsForEachRun * runner.runs_left())) {}

LayoutSearch::Degrees LayoutSearch::degrees_of(const Layout& layout) {
  const training::ParallelGrid& grid = layout.grid;
  return {grid.tp, grid.cp, grid.pp, grid.ep, grid.expert_tp, layout.micro_batch};
}

LayoutSearch::Family LayoutSearch::family_of(const Layout& layout) {
  return {degrees_of(layout), layout.schedule};
}

void LayoutSearch::add(TimedLayout timed) {
  const auto [entry, is_new] = best_.try_emplace(family_of(timed.layout), timed);
  if (timed.step_s < entry->second.step_s) entry->second = std::move(timed);
  std::vector<double> steps;
  steps.reserve(best_.size());
  for (const auto& [family, best] : best_) steps.push_back(best.step_s);
  std::ranges::sort(steps);
  runner_.note_best(steps.front());
  if (steps.size() >= top_) last_listed_s_ = steps[top_ - 1];
}

double LayoutSearch::time_to_beat(const Node& node) const {
  const auto sibling = best_.find(family_of(node.layout));
  return sibling == best_.end() ? last_listed_s_ : std::min(last_listed_s_, sibling->second.step_s);
}

double LayoutSearch::expected(const Node& node) const {
  return node.step.estimate * corrections_.ratio_for(node.layout, node.settled);
}

std::vector<LayoutSearch::Node> LayoutSearch::expand(const Node& node) {
  --expansions_left_;
  std::vector<Node> children = space_.children(node, [this] { return runner_.go_on(); });
  // Only some of the root's children may have been listed.
  if (runner_.is_interrupted()) lost_bound_s_ = std::min(lost_bound_s_, node.step.bound);
  std::erase_if(children,
                [&](const Node& child) { return child.step.bound >= time_to_beat(child); });
  return children;
}

std::vector<LayoutSearch::Node> LayoutSearch::next_round(std::size_t size) {
  NodeQueue queue;
  for (std::size_t index = 0; index < open_.size(); ++index)
    queue.emplace(expected(open_[index]), index, 0);
  std::map<Degrees, int> picks;
  std::vector<Node> round;
  while (round.size() < size && !queue.empty() && runner_.go_on()) {
    const auto [key, index, handicap] = queue.top();
    queue.pop();
    int& picked = picks[degrees_of(open_[index].layout)];
    if (picked > handicap) {
      queue.emplace(expected(open_[index]) * (1 + kSiblingHandicap * picked), index, picked);
      continue;
    }
    if (open_[index].settled != Settled::kAll && !may_expand()) continue;
    // The node is closed by a bound that nothing can beat.
    Node node = std::exchange(open_[index], {.step = {kUnknownTime}});
    if (node.settled != Settled::kAll) {
      for (Node& child : expand(node)) {
        queue.emplace(expected(child), open_.size(), 0);
        open_.push_back(std::move(child));
      }
    } else if (space_.accepts(node.layout)) {
      ++picked;
      round.push_back(std::move(node));
    }
  }
  return round;
}

void LayoutSearch::learn(const Node& node, Trial trial) {
  const bool is_pruned = trial.point.status == Trial::kPruned;
  const std::vector<std::string> against = trial.ruled_out();
  const double step_s = is_pruned ? time_to_beat(node) : trial.step_s(job_);
  // Whatever kept this one out is likely to keep out its relatives.
  constexpr double kSetback = 1.2;
  const double seconds = is_pruned ? std::max(step_s, expected(node))
                                   : (against.empty() ? step_s : kSetback * expected(node));
  corrections_.add(node.layout, seconds / node.step.estimate);
  if (against.empty()) return add({node.layout, std::move(trial), step_s, node.step.bound});
  if (is_pruned) return;
  if (trial.point.status == Point::kFailed)
    lost_bound_s_ = std::min(lost_bound_s_, node.step.bound);
  ++setbacks_.try_emplace(against.front(), trial.point.message, 0).first->second.second;
}

void LayoutSearch::run() {
  open_ = {Node{}};
  const int size = std::max(kMinRound, runner_.runs_left() / 12);
  while (runner_.runs_left() > 0 && runner_.go_on()) {
    // The first rounds are short, so that there is soon a time to beat.
    const int due = std::clamp(runner_.runs(), kMinRound, size);
    const std::vector<Node> round = next_round(std::min(due, runner_.runs_left()));
    std::vector<TrialRequest> requests;
    for (const Node& node : round) {
      TrialRequest& request = requests.emplace_back(
          TrialRequest{.edits = common_, .job = job_, .time_to_beat = time_to_beat(node)});
      for (const auto& [key, value] : space_.edits_for(node.layout)) {
        request.edits.push_back({fmt::format("job.{}.{}", job_, key), value});
      }
    }
    std::vector<bool> is_done(round.size());
    runner_.run(requests, [&](std::size_t index, Trial trial) {
      is_done[index] = true;
      learn(round[index], std::move(trial));
    });
    for (std::size_t index = 0; index < round.size(); ++index) {
      if (!is_done[index]) open_.push_back(round[index]);
    }
    std::erase_if(open_, [&](const Node& node) { return node.step.bound >= time_to_beat(node); });
    if (round.empty()) break;
    corrections_.fit();
  }
  tighten_bound();
}

/// The bound of a node that is not wholly settled is loose, and none of its layouts may fit.
void LayoutSearch::tighten_bound() {
  NodeQueue queue;
  for (std::size_t index = 0; index < open_.size(); ++index)
    queue.emplace(open_[index].step.bound, index, 0);
  while (!queue.empty() && may_expand()) {
    const std::size_t index = std::get<1>(queue.top());
    if (open_[index].settled == Settled::kAll) break;
    queue.pop();
    for (Node& child : expand(std::exchange(open_[index], {.step = {kUnknownTime}}))) {
      queue.emplace(child.step.bound, open_.size(), 0);
      open_.push_back(std::move(child));
    }
  }
}

std::vector<TimedLayout> LayoutSearch::fastest() const {
  std::vector<TimedLayout> list;
  list.reserve(best_.size());
  for (const auto& [family, timed] : best_) list.push_back(timed);
  std::ranges::stable_sort(list, {}, &TimedLayout::step_s);
  list.resize(std::min(list.size(), top_));
  return list;
}

double LayoutSearch::untried_bound_s() const {
  double least = lost_bound_s_;
  for (const Node& node : open_) least = std::min(least, node.step.bound);
  return least;
}

}  // namespace sennit::study
