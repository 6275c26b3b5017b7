#include "training/pass_program.h"

#include <utility>

#include <fmt/core.h>

namespace sennit::training {
namespace {

class PassProgram final : public Program {
 public:
  PassProgram(const Timetable& timetable, const Grid& grid, Rank rank, double load)
      : timetable_(timetable),
        grid_(grid),
        rank_(rank),
        stage_(grid.stage_of(rank)),
        load_(load),
        turn_(timetable.turn(stage_, 0)) {}

  std::optional<Operation> poll() override {
    if (beside_ != nullptr) return call(kMain, *std::exchange(beside_, nullptr), turn_.number);
    while (true) {
      if (backlog_ > 0) {
        if (auto operation = poll_background()) return operation;
      }
      if (is_blocked() || !find_action()) return std::nullopt;
      const Pass::Action& action = turn_.pass->actions[next_action_++];
      if (auto operation = std::visit([this](const auto& it) { return take(it); }, action)) {
        return operation;
      }
    }
  }

  void finish(std::uint64_t id) override {
    --open_[id];
    if (id == kBackground && running_is_awaited_) --awaited_;
  }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    if (id != kMain || turn_.pass == nullptr) return {};
    const auto* wait = std::get_if<Pass::Take>(&turn_.pass->actions[next_action_ - 1]);
    if (wait == nullptr) return {};
    return fmt::format("the {} of micro-batch {}", wait->label->name, turn_.number);
  }

 private:
  /// An operation's id. The first two are also the tags of the pipeline's messages.
  enum Stream : std::uint8_t { kForward, kBackward, kBackground, kMain, kStreams };

  struct Handed {
    const Pass::Hand* hand;
    int number;
  };

  static Stream stream_for(bool is_forward) { return is_forward ? kForward : kBackward; }

  [[nodiscard]] bool is_blocked() const {
    return open_[kMain] > 0 || awaited_ > 0 ||
           (is_draining_ && (open_[kBackground] > 0 || !queued_.empty()));
  }

  bool find_action() {
    is_draining_ = false;
    while (turn_.pass != nullptr && next_action_ == turn_.pass->actions.size()) {
      turn_ = timetable_.turn(stage_, ++turn_index_);
      next_action_ = 0;
    }
    return turn_.pass != nullptr;
  }

  std::optional<Operation> poll_background() {
    for (auto waiting = handed_.begin(); waiting != handed_.end(); ++waiting) {
      const auto [hand, number] = *waiting;
      if (open_[stream_for(hand->is_forward)] >= hand->window) continue;
      handed_.erase(waiting);
      --backlog_;
      return send(*hand, number);
    }
    if (queued_.empty() || open_[kBackground] > 0) return std::nullopt;
    const Pass::Queue next = queued_.front();
    queued_.erase(queued_.begin());
    --backlog_;
    running_is_awaited_ = next.is_awaited;
    return call(kBackground, *next.exchange, -1);
  }

  std::optional<Operation> take(const Pass::Work& work) {
    if (work.label == nullptr) return call(kMain, *work.beside, turn_.number);
    beside_ = work.beside;
    ++open_[kMain];
    Operation operation{kMain, Compute{work.fixed + scale(work.per_load, load_)}, work.label,
                        turn_.number};
    if (work.is_together) {
      operation.action = Meet{grid_.group_of(Axis::kTensor, rank_), next_tag(kMain), work.fixed};
    }
    return operation;
  }

  std::optional<Operation> take(const Pass::Hand& hand) {
    if (open_[stream_for(hand.is_forward)] < hand.window) return send(hand, turn_.number);
    handed_.push_back({&hand, turn_.number});
    ++backlog_;
    return std::nullopt;
  }

  std::optional<Operation> take(const Pass::Take& wait) {
    ++open_[kMain];
    return Operation{kMain, Receive{neighbour(!wait.is_forward), stream_for(wait.is_forward)},
                     wait.label, turn_.number};
  }

  std::optional<Operation> take(const Pass::Queue& queue) {
    queued_.push_back(queue);
    ++backlog_;
    return std::nullopt;
  }

  std::optional<Operation> take(Pass::Prefetch /*prefetch*/) {
    if (const Pass* next = timetable_.turn(stage_, turn_index_ + 1).pass) {
      for (const Pass::Queue& queue : next->opening) take(queue);
    }
    return std::nullopt;
  }

  std::optional<Operation> take(Pass::Await await) {
    awaited_ += await.count;
    return std::nullopt;
  }

  std::optional<Operation> take(Pass::Drain /*drain*/) {
    is_draining_ = true;
    return std::nullopt;
  }

  Operation send(const Pass::Hand& hand, int number) {
    const Stream stream = stream_for(hand.is_forward);
    ++open_[stream];
    return {stream, Send{neighbour(hand.is_forward), hand.size, stream}, hand.label, number};
  }

  Operation call(Stream stream, const Exchange& exchange, int number) {
    ++open_[stream];
    return {stream,
            Call{exchange.recipes[grid_.group_index(exchange.axis, rank_)],
                 grid_.group_of(exchange.axis, rank_), tag_for(stream, exchange.axis)},
            &exchange.label, number};
  }

  /// Interleaved stages form a ring.
  [[nodiscard]] Rank neighbour(bool is_later) const {
    const int ranks = grid_.ranks();
    return (rank_ + (is_later ? grid_.stage_size() : ranks - grid_.stage_size())) % ranks;
  }

  /// The ranks of one stage count their collectives alike. Those between stages have tags of their
  /// own, and the norm's alternate, since one rank may reach the next before another has left this.
  Tag tag_for(Stream stream, Axis axis) {
    if (axis == Axis::kAll) return kStreams + (steps_++ % 2);
    return axis == Axis::kPipelineEnds ? kStreams + 2 : next_tag(stream);
  }

  Tag next_tag(Stream stream) {
    constexpr Tag kFirst = kStreams + 3;
    Tag& count = stream == kMain ? main_calls_ : background_calls_;
    return kFirst + (stream == kMain ? 0 : 1) + 2 * (count++ % (kCallTags / 4));
  }

  const Timetable& timetable_;
  const Grid& grid_;
  Rank rank_;
  int stage_;
  double load_;

  Timetable::Turn turn_;
  std::int64_t turn_index_ = 0;
  std::size_t next_action_ = 0;
  const Exchange* beside_ = nullptr;  // Of the work that was just given out.

  std::array<int, kStreams> open_{};
  int awaited_ = 0;  // Negative while the background is ahead.
  int backlog_ = 0;  // Of both lists.
  bool running_is_awaited_ = false;
  bool is_draining_ = false;
  Tag main_calls_ = 0;
  Tag background_calls_ = 0;
  Tag steps_ = 0;
  std::vector<Handed> handed_;
  std::vector<Pass::Queue> queued_;
};

}  // namespace

std::unique_ptr<Program> run_passes(const Timetable& timetable, const Grid& grid, Rank rank,
                                    double load) {
  return std::make_unique<PassProgram>(timetable, grid, rank, load);
}

}  // namespace sennit::training
