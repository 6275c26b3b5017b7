#include "comm/net/backend.h"

#include <algorithm>

#include "numeric/reduce.h"

namespace sennit::comm::net {
namespace {

/// What a rank sends to all its peers together in one piece of a step.
constexpr std::size_t kPieceBytes = 2 << 20;
constexpr std::size_t kMinPiece = 8 << 10;

std::size_t piece_for(const collective::Plan& plan) {
  return std::max(kPieceBytes / plan.fan_out() / kMinPiece, std::size_t{1}) * kMinPiece;
}

/// Whether what arrives has to wait: for the other terms of its sum, or for its place to be free.
bool is_held(const RankPlan::Step& step) {
  return step.holds_receives ||
         std::ranges::any_of(step.sums, [](const auto& sum) { return sum.terms.size() > 1; });
}

std::int64_t longest_of(const RankPlan::Step& step) {
  std::int64_t longest = 0;
  for (const RankPlan::Send& send : step.sends) longest = std::max(longest, send.count);
  for (const RankPlan::Receive& receive : step.receives) longest = std::max(longest, receive.count);
  return longest;
}

}  // namespace

/// A plan as a list of jobs, each of which is one piece of every message of one step. All ranks
/// take the jobs in the same order, which is why none can wait on another for ever.
class NetBackend::Pipeline final : public Prepared {
 public:
  Pipeline(NetBackend& owner, const collective::Plan& plan, RankPlan rank_plan, std::size_t width)
      : Prepared(std::move(rank_plan)), owner_(owner), width_(width), piece_(piece_for(plan)) {
    std::size_t longest = 0;
    std::size_t max_held = 0;
    for (const RankPlan::Step& step : own().steps) {
      longest = std::max(longest, longest_of(step) * width);
      if (is_held(step)) max_held = std::max(max_held, step.receives.size());
    }
    plan.keeps_chunks() ? schedule_by_piece(ceil_div(longest, piece_)) : schedule_by_step();
    receive_stride_ = std::min(piece_, longest);
    slot_ = receive_stride_ * max_held;
    owner.holding_.resize(std::max(owner.holding_.size(), slot_ * std::min(kSlots, jobs_.size())));
  }

  void run_steps(const Call& call, const Buffers& buffers) override {
    call_ = &call;
    buffers_ = &buffers;
    std::size_t opened = 0;
    std::size_t finished = 0;
    sent_ = 0;
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      while (finished < jobs_[job].after || job - finished >= kDepth) finish(finished++);
      if (jobs_[job].offset == 0 && !jobs_[job].step->copies.empty()) {
        await_sends(finished);
        buffers.copy(jobs_[job].step->copies);
      }
      while (opened < std::min(jobs_.size(), finished + kSlots)) add_receives(opened++);
      if (job >= kSlots) await_sends(job + 1 - kSlots);
      add_sends(job);
    }
    while (finished < jobs_.size()) finish(finished++);
    await_sends(finished);
  }

 private:
  struct Job {
    const RankPlan::Step* step;
    std::size_t offset;
    /// How many jobs must have finished before it sends.
    std::size_t after;
    bool is_held;
  };

  /// An element is in the same piece of every message, so a piece need not wait for any other.
  void schedule_by_piece(std::size_t pieces) {
    for (std::size_t first = 0; first < pieces; first += kDepth) {
      const std::size_t batch = std::min(kDepth, pieces - first);
      for (const RankPlan::Step& step : own().steps) {
        for (std::size_t piece = first; piece < first + batch; ++piece) {
          const std::size_t after = &step == own().steps.data() ? 0 : jobs_.size() + 1 - batch;
          jobs_.push_back({&step, piece * piece_, after, is_held(step)});
        }
      }
    }
  }

  /// A step's pieces overlap each other, but wait for the whole of the step before.
  void schedule_by_step() {
    for (const RankPlan::Step& step : own().steps) {
      const std::size_t after = jobs_.size();
      const std::size_t size = std::max<std::size_t>(longest_of(step) * width_, 1);
      for (std::size_t offset = 0; offset < size; offset += piece_) {
        jobs_.push_back({&step, offset, after, is_held(step)});
      }
    }
  }

  [[nodiscard]] std::size_t size_of_piece(const Job& job, std::int64_t count) const {
    const std::size_t whole = count * width_;
    return std::min(piece_, whole - std::min(whole, job.offset));
  }

  [[nodiscard]] std::byte* piece_at(const Job& job, collective::Location location) const {
    return buffers_->at(location) + job.offset;
  }

  [[nodiscard]] std::byte* holding(std::size_t job, std::size_t receive) const {
    return owner_.holding_.data() + job % kSlots * slot_ + receive * receive_stride_;
  }

  [[nodiscard]] int divisor_of(const RankPlan::Sum& sum) const {
    return sum.divides ? owner_.size() : 1;
  }

  void add_receives(std::size_t index) {
    const Job& job = jobs_[index];
    for (std::size_t i = 0; i < job.step->receives.size(); ++i) {
      const RankPlan::Receive& receive = job.step->receives[i];
      const std::size_t size = size_of_piece(job, receive.count);
      if (size == 0) continue;
      std::optional<Sum> on_arrival;
      if (!job.is_held && receive.sum != RankPlan::Receive::kCopied) {
        const RankPlan::Sum& sum = job.step->sums[receive.sum];
        on_arrival = {piece_at(job, sum.operand), sum.operand_position == 0, call_->type,
                      call_->reduction, divisor_of(sum)};
      }
      owner_.add(receive.peer, false,
                 {job.is_held ? holding(index, i) : piece_at(job, receive.to), size},
                 owner_.receives_[index % kSlots], on_arrival);
    }
  }

  void add_sends(std::size_t index) {
    const Job& job = jobs_[index];
    for (const RankPlan::Send& send : job.step->sends) {
      const std::size_t size = size_of_piece(job, send.count);
      if (size > 0)
        owner_.add(send.peer, true, {piece_at(job, send.from), size},
                   owner_.sends_[index % kSlots]);
    }
  }

  /// A send's SACK comes half a round trip after the data, so it is waited for only before the rank
  /// itself writes where the send may have to read again.
  void await_sends(std::size_t jobs) {
    for (; sent_ < jobs; ++sent_) owner_.net_.wait(owner_.sends_[sent_ % kSlots]);
  }

  void finish(std::size_t index) {
    owner_.net_.wait(owner_.receives_[index % kSlots]);
    const Job& job = jobs_[index];
    if (!job.is_held) return;
    if (job.step->holds_receives) await_sends(index + 1);
    for (std::size_t i = 0; i < job.step->receives.size(); ++i) {
      const RankPlan::Receive& receive = job.step->receives[i];
      const std::size_t size = size_of_piece(job, receive.count);
      if (size == 0 || receive.sum != RankPlan::Receive::kCopied) continue;
      numeric::copy(holding(index, i), size, piece_at(job, receive.to));
    }
    for (const RankPlan::Sum& sum : job.step->sums) combine(index, sum);
  }

  void combine(std::size_t index, const RankPlan::Sum& sum) {
    const Job& job = jobs_[index];
    const std::size_t size = size_of_piece(job, sum.count);
    if (size == 0) return;
    inputs_.clear();
    for (const int term : sum.terms) inputs_.push_back(holding(index, term));
    inputs_.insert(inputs_.begin() + sum.operand_position, piece_at(job, sum.operand));
    numeric::reduce(call_->type, call_->reduction, inputs_, size / width_, piece_at(job, sum.to),
                    divisor_of(sum));
  }

  NetBackend& owner_;
  std::size_t width_;
  std::size_t piece_;
  /// The room for holding one receive, and all of one job's.
  std::size_t receive_stride_ = 0;
  std::size_t slot_ = 0;
  std::vector<Job> jobs_;
  // These members describe the call that is running.
  const Call* call_ = nullptr;
  const Buffers* buffers_ = nullptr;
  /// The sends of this many jobs are known to be done.
  std::size_t sent_ = 0;
  std::vector<const std::byte*> inputs_;
};

NetBackend::NetBackend(const AlgorithmTable& algorithms, Net& net, std::vector<int> members,
                       int rank)
    : PlanBackend(algorithms), net_(net), members_(std::move(members)), rank_(rank) {}

std::unique_ptr<PlanBackend::Prepared> NetBackend::prepare(const collective::Plan& plan,
                                                           RankPlan own, std::size_t width) {
  return std::make_unique<Pipeline>(*this, plan, std::move(own), width);
}

void NetBackend::barrier() {
  std::vector<std::byte> marks(size());
  run({.operation = Operation::kAllGather,
       .send = &marks[rank_],
       .recv = marks.data(),
       .count = 1,
       .algorithm = sparse_algorithm()});
}

void NetBackend::all_to_all_v(std::span<const std::span<const std::byte>> sends,
                              std::span<const std::span<std::byte>> receives,
                              std::size_t /*longest*/) {
  // Each rank starts with a different peer.
  for (int distance = 1; distance < size(); ++distance) {
    const int from = (rank_ + size() - distance) % size();
    if (!receives[from].empty()) add(from, false, receives[from], receives_[0]);
  }
  for (int distance = 1; distance < size(); ++distance) {
    const int to = (rank_ + distance) % size();
    if (!sends[to].empty()) add(to, true, sends[to], receives_[0]);
  }
  net_.wait(receives_[0]);
  numeric::copy(sends[rank_].data(), sends[rank_].size(), receives[rank_].data());
}

void NetBackend::add(int member, bool sending, std::span<const std::byte> bytes, Request& request,
                     const std::optional<Sum>& sum) {
  post(net_,
       {members_[member],
        kCollectives,
        sending,
        {const_cast<std::byte*>(bytes.data()), bytes.size()},
        signature_,
        sum},
       request);
}

}  // namespace sennit::comm::net
