#include "sim/flow/rehearsal/scene.h"

#include <deque>

namespace sennit::sim::flow {
namespace {

/// Transfers that end within this share of each other's time free their links together.
constexpr double kTogether = 0.005;

class FairRun {
 public:
  explicit FairRun(const Scene& scene)
      : scene_(scene), states_(scene.transfers.size()), times_(states_.size(), kUnlimited) {
    for (std::size_t index = 0; index < states_.size(); ++index)
      states_[index].start = scene.transfers[index].start;
  }

  std::vector<double> run() && {
    std::vector<FlowId> solved;
    for (double next = 0; next < kUnlimited;) {
      for (std::size_t index = 0; index < states_.size(); ++index) advance(index, next);
      now_ = next;
      share_.release();
      share_.solve(solved);
      solved.clear();
      next = next_event();
    }
    return std::move(times_);
  }

 private:
  struct State {
    std::size_t stage = 0;
    std::optional<FlowId> flow;  // Absent between stages.
    double start = 0;
    double left = 0;
  };

  [[nodiscard]] double drains_at(const State& state) const {
    return now_ + state.left / share_.rate(*state.flow);
  }

  [[nodiscard]] double next_event() const {
    double next = kUnlimited;
    for (std::size_t index = 0; index < states_.size(); ++index) {
      const State& state = states_[index];
      const std::size_t stages = scene_.transfers[index].stages.size();
      if (state.stage == stages) continue;
      const double slack = state.stage + 1 == stages ? kTogether : 0;
      next = std::min(next, state.flow ? drains_at(state) * (1 + slack) : state.start);
    }
    return next;
  }

  void advance(std::size_t index, double until) {
    State& state = states_[index];
    const std::vector<Scene::Stage>& stages = scene_.transfers[index].stages;
    if (state.flow) {
      const double drained = drains_at(state);
      state.left -= share_.rate(*state.flow) * (until - now_);
      if (drained > until) return;
      share_.remove(*std::exchange(state.flow, std::nullopt));
      const Scene::Stage& stage = stages[state.stage++];
      state.start =
          std::max(drained + to_seconds(stage.flight), state.start + to_seconds(stage.chain));
      if (state.stage == stages.size()) times_[index] = state.start - scene_.transfers[index].start;
    }
    if (state.stage == stages.size() || state.start > until) return;
    const Scene::Stage& stage = stages[state.stage];
    state.left = stage.size;
    state.flow = share_.add(renumber(stage.path->uses), stage.path->limit);
  }

  std::span<const Use> renumber(std::span<const Use> uses) {
    std::vector<Use>& own = uses_.emplace_back();
    for (const auto [link, weight] : uses) {
      const auto [entry, is_new] = links_.try_emplace(link, static_cast<LinkId>(links_.size()));
      if (is_new) share_.add_link(scene_.room_on(link));
      own.push_back({entry->second, weight});
    }
    return own;
  }

  const Scene& scene_;
  FairShare share_;
  std::unordered_map<LinkId, LinkId> links_;
  std::deque<std::vector<Use>> uses_;
  std::vector<State> states_;
  std::vector<double> times_;
  double now_ = 0;
};

}  // namespace

std::vector<double> fair_times(const Scene& scene) { return FairRun(scene).run(); }

}  // namespace sennit::sim::flow
