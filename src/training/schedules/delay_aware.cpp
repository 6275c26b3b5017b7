#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "core/built_in.h"
#include "core/strings.h"
#include "training/schedules/listed.h"
#include "training/schedules/zero_bubble_h1.h"

namespace sennit::training {
namespace {

/// Planning takes about a second at this many stages times micro-batches.
constexpr std::int64_t kMaxPlannedPasses = 1 << 18;

/// A planned order must take this share of ZB-H1's time or less, since its times are estimates and
/// its later stages may hold more.
constexpr double kWorthPlanning = 0.99;

constexpr double kNotYet = std::numeric_limits<double>::infinity();

/// Times the passes of a step as they are placed. Each stage takes its micro-batches in turn.
class StepTimeline {
 public:
  StepTimeline(const PipelineTimes& times, int micro_batches)
      : times_(times), stages_(times.stages.size()) {
    stages_.front().activations.resize(micro_batches);
  }

  [[nodiscard]] int stages() const { return static_cast<int>(stages_.size()); }
  [[nodiscard]] double free_at(int stage) const { return stages_[stage].free_at; }
  /// Returns how many micro-batches have had their forward pass, and not their weight gradients.
  [[nodiscard]] int in_flight(int stage) const {
    return static_cast<int>(stages_[stage].forwards - stages_[stage].weights);
  }
  [[nodiscard]] const std::vector<PassKind>& passes(int stage) const {
    return stages_[stage].passes;
  }
  [[nodiscard]] double end() const {
    return std::ranges::max_element(stages_, {}, &Stage::free_at)->free_at;
  }

  /// Returns when a stage could start its next pass of a kind, or kNotYet if what it needs has not
  /// been placed.
  [[nodiscard]] double start_of(int stage, PassKind kind) const {
    const Stage& own = stages_[stage];
    if (kind == PassKind::kWeightGradient) return own.weights < own.inputs ? own.free_at : kNotYet;
    const bool is_forward = kind == PassKind::kForward;
    const std::vector<double>& arrivals = is_forward ? own.activations : own.gradients;
    const std::size_t next = is_forward ? own.forwards : own.inputs;
    return next < arrivals.size() ? std::max(own.free_at, arrivals[next]) : kNotYet;
  }

  void place(int stage, PassKind kind) {
    Stage& own = stages_[stage];
    const PipelineTimes::Stage& takes = times_.stages[stage];
    own.free_at = start_of(stage, kind);
    own.passes.push_back(kind);
    if (kind == PassKind::kWeightGradient) {
      own.free_at += takes.weight_gradient;
      ++own.weights;
    } else if (kind == PassKind::kInputGradient) {
      own.free_at += takes.input_gradient;
      ++own.inputs;
      if (stage > 0) send(own.free_at, times_.hops[stage - 1], stages_[stage - 1].gradients);
    } else {
      own.free_at += takes.forward;
      ++own.forwards;
      if (stage + 1 == stages()) return own.gradients.push_back(own.free_at);
      send(own.free_at, times_.hops[stage], stages_[stage + 1].activations);
    }
  }

 private:
  struct Stage {
    double free_at = 0;
    std::size_t forwards = 0;
    std::size_t inputs = 0;
    std::size_t weights = 0;
    std::vector<double> activations;  // When each micro-batch's arrive.
    std::vector<double> gradients;
    std::vector<PassKind> passes;
  };

  /// A message waits for the one before it to leave the link.
  static void send(double now, const PipelineTimes::Hop& hop, std::vector<double>& arrivals) {
    const double earlier = arrivals.empty() ? 0 : arrivals.back();
    arrivals.push_back(std::max(now + hop.latency, earlier) + hop.transfer);
  }

  const PipelineTimes& times_;
  std::vector<Stage> stages_;
};

/// CrossPipe cuts weight gradients into pieces, to fill any gap. Whole ones need two decisions that
/// no one rule gets right, so each way is tried.
struct GreedyRule {
  /// A stage stays idle if another pass can start within this share of a weight gradient's time.
  double patience = 0;
  /// When memory holds back a forward pass, a weight gradient goes before an input gradient.
  bool frees_memory_first = false;
};

constexpr auto kGreedyRules = std::to_array<GreedyRule>(
    {{0, false}, {0.5, false}, {1, false}, {0, true}, {0.5, true}, {1, true}});

/// CrossPipe's greedy planner (arXiv 2507.00217). It always takes the stage that can start soonest.
class GreedyPlanner {
 public:
  GreedyPlanner(const PipelineTimes& times, int micro_batches, int max_in_flight, GreedyRule rule)
      : times_(times),
        timeline_(times, micro_batches),
        max_in_flight_(max_in_flight),
        rule_(rule),
        choices_(times.stages.size()),
        turns_(times.stages.size(), PassKind::kForward) {}

  StepTimeline plan() && {
    reconsider(0);
    while (!queue_.empty()) {
      const int stage = queue_.begin()->second;
      const PassKind kind = choices_[stage].kind;
      timeline_.place(stage, kind);
      if (kind == PassKind::kForward) turns_[stage] = PassKind::kInputGradient;
      if (kind == PassKind::kInputGradient) turns_[stage] = PassKind::kForward;
      reconsider(stage);
      if (kind == PassKind::kForward && stage + 1 < timeline_.stages()) reconsider(stage + 1);
      if (kind == PassKind::kInputGradient && stage > 0) reconsider(stage - 1);
    }
    return std::move(timeline_);
  }

 private:
  struct Choice {
    double start = kNotYet;
    PassKind kind = PassKind::kForward;
  };

  void reconsider(int stage) {
    queue_.erase({choices_[stage].start, stage});
    choices_[stage] = choose(stage);
    if (choices_[stage].start < kNotYet) queue_.emplace(choices_[stage].start, stage);
  }

  /// Forward passes and input gradients take turns. Weight gradients fill gaps, and free memory.
  [[nodiscard]] Choice choose(int stage) const {
    using enum PassKind;
    const bool is_full = timeline_.in_flight(stage) >= max_in_flight_;
    const double arrival = timeline_.start_of(stage, kForward);
    const Choice forward{is_full ? kNotYet : arrival, kForward};
    const Choice input{timeline_.start_of(stage, kInputGradient), kInputGradient};
    const Choice weight{timeline_.start_of(stage, kWeightGradient), kWeightGradient};
    const bool goes_forward =
        forward.start == input.start ? turns_[stage] == kForward : forward.start < input.start;
    const Choice urgent = goes_forward ? forward : input;
    if (weight.start == kNotYet) return urgent;
    const double takes = times_.stages[stage].weight_gradient;
    if (is_full && rule_.frees_memory_first && arrival <= weight.start + takes) return weight;
    return urgent.start <= weight.start + rule_.patience * takes ? urgent : weight;
  }

  const PipelineTimes& times_;
  StepTimeline timeline_;
  int max_in_flight_;
  GreedyRule rule_;
  std::vector<Choice> choices_;
  std::vector<PassKind> turns_;
  std::set<std::pair<double, int>> queue_;  // Each stage that has a choice, by its start.
};

/// It is ZB-H1 until it is adapted, and stays so unless the greedy planner finds better.
class DelayAware final : public ZeroBubbleH1 {
 public:
  explicit DelayAware(std::optional<int> max_in_flight) : max_in_flight_(max_in_flight) {}

  [[nodiscard]] std::string objection(const PipelineShape& shape) const override {
    const std::int64_t passes = std::int64_t{shape.stages} * shape.micro_batches;
    if (passes <= kMaxPlannedPasses) return ZeroBubbleH1::objection(shape);
    return fmt::format(
        R"(plans for pp x micro-batches up to {}, and the job has {}; write "zb-h1", whose bubble )"
        "is small in so long a step",
        format_count(kMaxPlannedPasses), format_count(passes));
  }

  [[nodiscard]] bool adapts(const PipelineShape& shape, bool spans_sites) const override {
    return spans_sites || max_in_flight(shape) != shape.stages;
  }

  [[nodiscard]] SchedulePointer adapted(const PipelineShape& shape,
                                        const PipelineTimes& times) const override {
    std::optional<StepTimeline> best;
    if (max_in_flight(shape) >= shape.stages) best.emplace(follow_h1(shape, times));
    double to_beat = best ? kWorthPlanning * best->end() : kNotYet;
    for (const GreedyRule rule : kGreedyRules) {
      StepTimeline tried =
          GreedyPlanner(times, shape.micro_batches, max_in_flight(shape), rule).plan();
      if (tried.end() < to_beat) to_beat = best.emplace(std::move(tried)).end();
    }
    std::vector<int> stages(shape.stages);
    std::iota(stages.begin(), stages.end(), 0);
    std::vector<std::shared_ptr<const StageOrder>> orders;
    for (const int stage : stages) {
      OrderWriter order(shape.micro_batches);
      for (const PassKind kind : best->passes(stage)) order.add(kind, stage);
      orders.push_back(order.finish());
    }
    return std::make_shared<ListedSchedule>(shape.micro_batches, std::move(stages),
                                            std::move(orders));
  }

 private:
  [[nodiscard]] int max_in_flight(const PipelineShape& shape) const {
    return max_in_flight_.value_or(shape.stages);
  }

  [[nodiscard]] StepTimeline follow_h1(const PipelineShape& shape,
                                       const PipelineTimes& times) const {
    StepTimeline timeline(times, shape.micro_batches);
    std::vector<std::shared_ptr<const StageOrder>> orders(shape.stages);
    for (int stage = 0; stage < shape.stages; ++stage) orders[stage] = order(shape, stage);
    for (std::vector<int> woken{0}; !woken.empty();) {
      const int stage = woken.back();
      woken.pop_back();
      for (auto next = std::ssize(timeline.passes(stage)); next < orders[stage]->length(); ++next) {
        const PassKind kind = orders[stage]->at(next).task.kind;
        if (timeline.start_of(stage, kind) == kNotYet) break;
        timeline.place(stage, kind);
        if (kind == PassKind::kForward && stage + 1 < shape.stages) woken.push_back(stage + 1);
        if (kind == PassKind::kInputGradient && stage > 0) woken.push_back(stage - 1);
      }
    }
    return timeline;
  }

  std::optional<int> max_in_flight_;
};

constexpr std::array kDelayAwareKeys = {
    Key{"max_in_flight", Key::Integer{1, kMaxPlannedPasses},
        "The most micro-batches whose activations a stage holds. More of them hide a longer delay."}
        .by_default("`pp`, as in 1F1B")};

SchedulePointer read_delay_aware(Settings& job) {
  return std::make_shared<DelayAware>(
      job.has("max_in_flight") ? std::optional(job.integer("max_in_flight")) : std::nullopt);
}

constexpr ScheduleType kDelayAware{
    .name = "delay-aware",
    .help =
        "An order that is planned for the delay and the bandwidth between sites, as CrossPipe's "
        "is. In one site it is `zb-h1`.",
    .keys = kDelayAwareKeys,
    .read = read_delay_aware};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(delay_aware) { registry.add(sennit::training::kDelayAware); }
