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
      if (overlapped_ != nullptr && !yields_to_send()) {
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
    --in_flight_[id];
    if (id == kBackground && running_is_awaited_) --awaited_;
  }

  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override {
    if (id != kMain || current_.pass == nullptr) return {};
    const auto* wait = std::get_if<Pass::P2pRecv>(&current_.pass->actions[next_action_ - 1]);
    if (wait == nullptr) return {};
    return fmt::format("the {} of micro-batch {}", wait->label->name, current_.number);
  }

 private:
  /// An operation's id is its stream. The first two streams carry the pipeline's messages, and are
  /// also their tags.
  enum GpuStream : std::uint8_t { kForward, kBackward, kBackground, kMain, kStreams };

  struct DeferredSend {
    const Pass::P2pSend* p2p;
    int number;
  };

  static GpuStream stream_for(bool is_forward) { return is_forward ? kForward : kBackward; }

  [[nodiscard]] bool is_blocked() const {
    return in_flight_[kMain] > 0 || overlapped_ != nullptr || awaited_ > 0 ||
           (is_draining_ && (in_flight_[kBackground] > 0 || !queued_.empty()));
  }

  /// A NIC shares its rate by connection, so an all-to-all to n peers would leave a pipeline's
  /// message 1/n of it while the next stage stands idle. So the layers' collectives wait for that
  /// message, as they do when a framework issues both on one stream. Compute does not wait.
  [[nodiscard]] bool yields_to_send() const {
    const auto is_first = [&](GpuStream way) { return goes_first_[way] && in_flight_[way] > 0; };
    return is_first(kForward) || is_first(kBackward);
  }

  bool find_action() {
    is_draining_ = false;
    while (current_.pass != nullptr && next_action_ == current_.pass->actions.size()) {
      current_ = sequence_.pass_at(stage_, ++pass_index_);
      next_action_ = 0;
    }
    return current_.pass != nullptr;
  }

  std::optional<Operation> poll_background() {
    for (auto waiting = deferred_sends_.begin(); waiting != deferred_sends_.end(); ++waiting) {
      const auto [p2p, number] = *waiting;
      if (in_flight_[stream_for(p2p->is_forward)] >= p2p->window) continue;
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
    if (work.label == nullptr) return std::nullopt;
    ++in_flight_[kMain];
    Operation operation{kMain, Compute{duration_of(work), work.use}, work.label, current_.number};
    if (work.syncs_tp_group) {
      operation.action = LocalCollective{grid_.group_of(ParallelAxis::kTensor, rank_),
                                         next_tag(kMain), work.fixed, work.use};
    }
    return operation;
  }

  std::optional<Operation> issue(const Pass::P2pSend& p2p) {
    if (in_flight_[stream_for(p2p.is_forward)] < p2p.window) return send(p2p, current_.number);
    deferred_sends_.push_back({&p2p, current_.number});
    ++backlog_;
    return std::nullopt;
  }

  std::optional<Operation> issue(const Pass::P2pRecv& wait) {
    ++in_flight_[kMain];
    return Operation{kMain, Receive{neighbour(!wait.is_forward), stream_for(wait.is_forward)},
                     wait.label, current_.number};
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

  Operation send(const Pass::P2pSend& p2p, int number) {
    const GpuStream stream = stream_for(p2p.is_forward);
    ++in_flight_[stream];
    goes_first_[stream] = p2p.goes_first;
    return {stream, Send{neighbour(p2p.is_forward), p2p.size, stream}, p2p.label, number};
  }

  Operation call(GpuStream stream, const PlannedCollective& planned, int number) {
    ++in_flight_[stream];
    return {stream,
            Call{planned.lowerings[grid_.group_index(planned.axis, rank_)],
                 grid_.group_of(planned.axis, rank_), tag_for(stream, planned.axis)},
            &planned.label, number};
  }

  /// Interleaved stages form a ring.
  [[nodiscard]] Rank neighbour(bool is_later) const {
    const int ranks = grid_.ranks();
    return (rank_ + (is_later ? grid_.stage_size() : ranks - grid_.stage_size())) % ranks;
  }

  /// All ranks of a stage number their collectives alike. Collectives that span stages have fixed
  /// tags instead. The gradient norm alternates between two, since one rank may reach the next
  /// step's all-reduce before another has left this step's.
  Tag tag_for(GpuStream stream, ParallelAxis axis) {
    if (axis == ParallelAxis::kAll) return kStreams + (steps_++ % 2);
    return axis == ParallelAxis::kMirror ? kStreams + 2 : next_tag(stream);
  }

  Tag next_tag(GpuStream stream) {
    constexpr Tag kFirst = kStreams + 3;
    Tag& count = stream == kMain ? main_calls_ : background_calls_;
    return kFirst + (stream == kMain ? 0 : 1) + 2 * (count++ % (kCallTags / 4));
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
  std::array<bool, 2> goes_first_{};  // Of the pipeline's two streams.
  int awaited_ = 0;                   // It is negative while the background stream is ahead.
  int backlog_ = 0;                   // The entries of deferred_sends_ and queued_ together.
  bool running_is_awaited_ = false;
  bool is_draining_ = false;
  Tag main_calls_ = 0;
  Tag background_calls_ = 0;
  Tag steps_ = 0;
  std::vector<DeferredSend> deferred_sends_;
  std::vector<Pass::AsyncCollective> queued_;
};

}  // namespace

std::unique_ptr<Program> run_passes(const PassSequence& sequence, const ParallelGrid& grid,
                                    Rank rank, bool is_always_busiest) {
  return std::make_unique<PassProgram>(sequence, grid, rank, is_always_busiest);
}

}  // namespace sennit::training
