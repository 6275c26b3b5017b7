#include "training/pass_program.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace sennit::training {
namespace {

class PassProgram final : public Program {
 public:
  PassProgram(const PassSequence& sequence, const ParallelGrid& grid, Rank rank,
              bool is_always_busiest)
      : sequence_(sequence),
        grid_(grid),
        rank_(rank),
        stage_(grid.stage_of(rank)),
        is_always_busiest_(is_always_busiest),
        current_(sequence.pass_at(stage_, 0)) {}

  std::optional<Operation> poll() override {
    while (true) {
      if (overlapped_ != nullptr && sends_going_first_ == 0) {
        return call(kMain, *std::exchange(overlapped_, nullptr), current_.number);
      }
      if (backlog_ > 0) {
        if (auto operation = poll_background()) return operation;
      }
      if (is_blocked() || !find_action()) return std::nullopt;
      const Pass::Action& action = current_.pass->actions[next_action_++];
      if (auto operation = std::visit([this](const auto& it) { return issue(it); }, action)) {
        return operation;
      }
    }
  }

  void finish(std::uint64_t id) override {
    if (id >= kStreams) {
      --sends_going_first_;
      id -= kStreams;
    }
    --in_flight_[id];
    if (id == kBackground && running_is_awaited_) --awaited_;
  }

  void skip_steps(int count) override { pass_index_ += count * sequence_.passes_in_step(stage_); }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    if (id != kMain || current_.pass == nullptr) return {};
    const auto* wait = std::get_if<Pass::P2pRecv>(&current_.pass->actions[next_action_ - 1]);
    if (wait == nullptr) return {};
    return fmt::format("the {} of micro-batch {}", wait->message.label->name,
                       number_of(wait->message));
  }

 private:
  /// An operation's id is its stream, and the lanes of the pipeline's messages come first. A send
  /// that goes first has kStreams added.
  enum GpuStream : std::uint8_t { kBackground = Pass::kLanes, kOuter, kMain, kStreams };

  // The norm and DiLoCo's exchange have two tags each.
  static constexpr Tag kNormTag = 0;
  static constexpr Tag kOuterTag = 2;
  static constexpr Tag kMirrorTag = 4;
  static constexpr Tag kFirstCallTag = 5;
  static constexpr Tag kMessageTags = kCallTags / 4;  // These are the last ones.

  struct DeferredSend {
    const Pass::P2pSend* p2p;
    int number;
  };

  [[nodiscard]] bool is_blocked() const {
    return in_flight_[kMain] > 0 || overlapped_ != nullptr || awaited_ > 0 ||
           (is_draining_ && (in_flight_[kBackground] > 0 || !queued_.empty())) ||
           (awaits_outer_ && in_flight_[kOuter] > 0);
  }

  bool find_action() {
    is_draining_ = awaits_outer_ = false;
    while (current_.pass != nullptr && next_action_ == current_.pass->actions.size()) {
      current_ = sequence_.pass_at(stage_, ++pass_index_);
      next_action_ = 0;
    }
    return current_.pass != nullptr;
  }

  std::optional<Operation> poll_background() {
    for (auto waiting = deferred_sends_.begin(); waiting != deferred_sends_.end(); ++waiting) {
      const auto [p2p, number] = *waiting;
      if (in_flight_[p2p->lane] >= p2p->window) continue;
      deferred_sends_.erase(waiting);
      --backlog_;
      return send(*p2p, number);
    }
    if (queued_.empty() || in_flight_[kBackground] > 0) return std::nullopt;
    const Pass::AsyncCollective next = queued_.front();
    if (next.wait > 0s) {
      queued_.front().wait = 0s;
      running_is_awaited_ = false;
      ++in_flight_[kBackground];
      return Operation{kBackground, Compute{next.wait, {}}, &next.planned->wait_label, -1};
    }
    queued_.erase(queued_.begin());
    --backlog_;
    running_is_awaited_ = next.is_awaited;
    return call(kBackground, *next.planned, -1);
  }

  [[nodiscard]] Duration duration_of(const Pass::Work& work) const {
    if (work.loads == nullptr) return work.fixed;
    const double load =
        is_always_busiest_
            ? std::ranges::max(*work.loads)
            : (*work.loads)[grid_.group_of(ParallelAxis::kExpert, rank_).member_of(rank_)];
    return work.fixed + scale(work.per_load, load);
  }

  std::optional<Operation> issue(const Pass::Work& work) {
    overlapped_ = work.overlapped;
    // It is filled in place, since GCC 12 takes a copy of a Compute for a read of unset bytes.
    std::optional<Operation> operation;
    if (work.label == nullptr) return operation;
    ++in_flight_[kMain];
    operation.emplace().id = kMain;
    operation->label = work.label;
    operation->number =
        work.label->ends_step ? std::max(current_.step, current_.number) : current_.number;
    if (work.syncs_tp_group) {
      operation->action = LocalCollective{grid_.group_of(ParallelAxis::kTensor, rank_),
                                          next_tag(kMain), work.fixed, work.use};
    } else {
      operation->action = Compute{duration_of(work), work.use};
    }
    return operation;
  }

  std::optional<Operation> issue(const Pass::P2pSend& p2p) {
    const int number = number_of(p2p.message);
    if (in_flight_[p2p.lane] < p2p.window) return send(p2p, number);
    deferred_sends_.push_back({&p2p, number});
    ++backlog_;
    return std::nullopt;
  }

  std::optional<Operation> issue(const Pass::P2pRecv& wait) {
    ++in_flight_[kMain];
    const int number = number_of(wait.message);
    return Operation{kMain, Receive{peer_of(wait.message), tag_of(wait.message, number)},
                     wait.message.label, number};
  }

  std::optional<Operation> issue(const Pass::AsyncCollective& queue) {
    queued_.push_back(queue);
    ++backlog_;
    return std::nullopt;
  }

  std::optional<Operation> issue(Pass::Prefetch /*prefetch*/) {
    if (const Pass* next = sequence_.pass_at(stage_, pass_index_ + 1).pass) {
      for (const Pass::AsyncCollective& queue : next->prefetched) issue(queue);
    }
    return std::nullopt;
  }

  std::optional<Operation> issue(Pass::Await await) {
    awaited_ += await.count;
    return std::nullopt;
  }

  std::optional<Operation> issue(Pass::Drain /*drain*/) {
    is_draining_ = true;
    return std::nullopt;
  }

  std::optional<Operation> issue(const Pass::StartOuter& outer) {
    return call(kOuter, *outer.planned, -1);
  }

  std::optional<Operation> issue(Pass::AwaitOuter /*await*/) {
    awaits_outer_ = true;
    return std::nullopt;
  }

  Operation send(const Pass::P2pSend& p2p, int number) {
    ++in_flight_[p2p.lane];
    if (p2p.goes_first) ++sends_going_first_;
    return {static_cast<std::uint64_t>(p2p.lane + (p2p.goes_first ? kStreams : 0)),
            Send{peer_of(p2p.message), p2p.size, tag_of(p2p.message, number)}, p2p.message.label,
            number};
  }

  Operation call(GpuStream stream, const PlannedCollective& planned, int number) {
    ++in_flight_[stream];
    return {stream,
            Call{planned.lowerings[grid_.group_index(planned.axis, rank_)],
                 grid_.group_of(planned.axis, rank_), tag_for(stream, planned.axis)},
            &planned.label, number};
  }

  [[nodiscard]] Rank peer_of(const Pass::P2p& message) const {
    return rank_ + (message.stage - stage_) * grid_.stage_size();
  }

  [[nodiscard]] int number_of(const Pass::P2p& message) const {
    const bool is_of_second = !message.is_forward && current_.backward_number >= 0;
    return is_of_second ? current_.backward_number : current_.number;
  }

  /// A stage may take its messages in another order than they were sent, so each has its own tag.
  static Tag tag_of(const Pass::P2p& message, int number) {
    const std::int64_t place = std::int64_t{number} * message.channels + message.channel;
    return kCallTags - kMessageTags + static_cast<Tag>(place % kMessageTags);
  }

  /// All ranks of a stage number their collectives alike. Collectives that span stages or steps
  /// have fixed tags instead. Those with nothing between two of them alternate between two tags,
  /// since one rank may reach the next before another has left this one.
  Tag tag_for(GpuStream stream, ParallelAxis axis) {
    if (axis == ParallelAxis::kAll || axis == ParallelAxis::kPipeline) {
      return kNormTag + (steps_++ % 2);
    }
    if (axis == ParallelAxis::kOuter) return kOuterTag + (exchanges_++ % 2);
    return axis == ParallelAxis::kMirror ? kMirrorTag : next_tag(stream);
  }

  Tag next_tag(GpuStream stream) {
    Tag& count = stream == kMain ? main_calls_ : background_calls_;
    return kFirstCallTag + (stream == kMain ? 0 : 1) + 2 * (count++ % (kCallTags / 4));
  }

  const PassSequence& sequence_;
  const ParallelGrid& grid_;
  Rank rank_;
  int stage_;
  bool is_always_busiest_;

  ScheduledPass current_;
  std::int64_t pass_index_ = 0;
  std::size_t next_action_ = 0;
  /// The main stream's next collective, until it starts. Compute may be under way beside it.
  const PlannedCollective* overlapped_ = nullptr;

  std::array<int, kStreams> in_flight_{};
  /// A NIC shares its rate by connection, so an all-to-all to n peers would leave a pipeline's
  /// message 1/n of it while the next stage stands idle. So the layers' collectives wait for these
  /// sends, as they do when a framework issues both on one stream. Compute does not wait.
  int sends_going_first_ = 0;
  int awaited_ = 0;  // It is negative while the background stream is ahead.
  int backlog_ = 0;  // The entries of deferred_sends_ and queued_ together.
  bool running_is_awaited_ = false;
  bool is_draining_ = false;
  bool awaits_outer_ = false;
  Tag main_calls_ = 0;
  Tag background_calls_ = 0;
  Tag steps_ = 0;
  Tag exchanges_ = 0;
  std::vector<DeferredSend> deferred_sends_;
  std::vector<Pass::AsyncCollective> queued_;
};

}  // namespace

std::unique_ptr<Program> run_passes(const PassSequence& sequence, const ParallelGrid& grid,
                                    Rank rank, bool is_always_busiest) {
  return std::make_unique<PassProgram>(sequence, grid, rank, is_always_busiest);
}

}  // namespace sennit::training
