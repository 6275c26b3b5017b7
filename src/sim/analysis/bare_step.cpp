#include "sim/analysis/bare_step.h"

#include <algorithm>
#include <deque>
#include <map>

#include "core/check.h"

namespace sennit::sim {
namespace {

/// Runs the busiest rank of each stage. Messages and collectives finish at once.
class BarePipeline {
 public:
  explicit BarePipeline(const training::TrainingJob& job)
      : grid_(job.setup().grid), stages_(grid_.pp) {
    const workload::Rank place = job.busiest().rank % grid_.stage_size();
    for (int stage = 0; stage < grid_.pp; ++stage) {
      stages_[stage].program = job.program(stage * grid_.stage_size() + place);
    }
  }

  void run_step() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Stage& stage : stages_) moved |= advance(stage);
    }
    // All agree on the gradients' norm before any updates its weights.
    const Chain last = longest();
    for (Stage& stage : stages_) {
      CHECK(stage.next && stage.next->label->ends_step);
      stage.chain = last;
      perform(stage);
    }
  }

  [[nodiscard]] workload::ByPurpose<double> seconds() const { return longest().seconds; }

 private:
  /// The longest run of work that leads to some point.
  struct Chain {
    Duration length{};
    workload::ByPurpose<double> seconds{};

    void add(Duration duration, const workload::Label& label) {
      length += duration;
      for (std::size_t purpose = 0; purpose < seconds.size(); ++purpose) {
        seconds[purpose] += to_seconds(duration) * label.shares[purpose];
      }
    }
  };

  struct Stage {
    std::unique_ptr<workload::Program> program;
    std::optional<workload::Operation> next;
    Chain chain;
    std::map<workload::Tag, std::deque<Chain>> inbox;
  };

  [[nodiscard]] Chain longest() const {
    return std::ranges::max_element(stages_, {},
                                    [](const Stage& stage) { return stage.chain.length; })
        ->chain;
  }

  /// Goes on until a missing message or the step's last operation. Returns whether it did anything.
  bool advance(Stage& stage) {
    for (bool moved = false;; moved = true) {
      if (!stage.next) stage.next = stage.program->poll();
      if (!stage.next || stage.next->label->ends_step || !perform(stage)) return moved;
    }
  }

  /// False if its message has not been sent yet.
  bool perform(Stage& stage) {
    const workload::Operation& operation = *stage.next;
    if (const auto* compute = std::get_if<workload::Compute>(&operation.action)) {
      stage.chain.add(compute->duration, *operation.label);
    } else if (const auto* meet = std::get_if<workload::Meet>(&operation.action)) {
      stage.chain.add(meet->duration, *operation.label);
    } else if (const auto* send = std::get_if<workload::Send>(&operation.action)) {
      stages_[grid_.stage_of(send->to)].inbox[send->tag].push_back(stage.chain);
    } else if (const auto* receive = std::get_if<workload::Receive>(&operation.action)) {
      std::deque<Chain>& sent = stage.inbox[receive->tag];
      if (sent.empty()) return false;
      if (sent.front().length > stage.chain.length) stage.chain = sent.front();
      sent.pop_front();
    }
    stage.program->finish(operation.id);
    stage.next.reset();
    return true;
  }

  const training::Grid& grid_;
  std::vector<Stage> stages_;
};

}  // namespace

workload::ByPurpose<double> bare_step(const training::TrainingJob& job) {
  const int steps = job.setup().steps;
  BarePipeline pipeline(job);
  for (int step = 0; step < steps; ++step) pipeline.run_step();
  workload::ByPurpose<double> seconds = pipeline.seconds();
  for (double& part : seconds) part /= steps;
  return seconds;
}

}  // namespace sennit::sim
