#include "comm/udp/collectives.h"

#include <algorithm>

#include "numeric/reduce.h"

namespace sennit::comm::udp {
namespace {

using collective::Action;
using collective::Transfer;

/// What a rank sends to all its peers together in one piece of a step.
constexpr std::size_t kPieceBytes = 2 << 20;
constexpr std::size_t kMinPiece = 8 << 10;

/// Up to here, one step of many messages is quicker than several steps of one.
constexpr int kMaxRanksInADirectBarrier = 16;

std::size_t piece_for(const Call& call, int ranks) {
  const std::size_t peers = call.algorithm == Algorithm::kRing ? 1 : std::max(ranks - 1, 1);
  return std::max(kPieceBytes / peers / kMinPiece, std::size_t{1}) * kMinPiece;
}

}  // namespace

/// One run of a plan. Each piece goes through the steps on its own, which is sound because the
/// messages that carry an element all carry it at the same offset.
class Collectives::Pipeline {
 public:
  Pipeline(Collectives& owner, const Call& call, const Extents& extents)
      : owner_(owner),
        call_(call),
        places_(call, extents),
        width_(size_of(call.type)),
        piece_(piece_for(call, owner.size())) {
    const collective::Plan plan = plan_for(call, owner.size());
    std::size_t longest = 0;
    std::size_t most_receives = 0;
    const auto [begin, end] = plan.steps(owner.rank());
    for (int index = begin; index < end; ++index) {
      Stage& stage = stages_.emplace_back(Stage{index});
      plan.fill_step(owner.rank(), index, stage.step);
      for (const auto* transfers : {&stage.step.sends, &stage.step.receives}) {
        for (const Transfer& each : *transfers) longest = std::max(longest, each.count * width_);
      }
      if (is_staged(stage)) most_receives = std::max(most_receives, stage.step.receives.size());
    }
    schedule(ceil_div(longest, piece_));
    lane_ = std::min(piece_, longest);
    slot_ = lane_ * most_receives;
    owner.scratch_.resize(std::max(owner.scratch_.size(), slot_ * std::min(kSlots, jobs_.size())));
  }

  void run() {
    std::size_t opened = 0;
    std::size_t finished = 0;
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      while (finished < jobs_[job].after || job - finished >= kDepth) finish(finished++);
      while (opened < std::min(jobs_.size(), finished + kSlots)) add_receives(opened++);
      add_sends(job);
    }
    while (finished < jobs_.size()) finish(finished++);
  }

 private:
  struct Stage {
    int index;
    collective::Step step;
  };

  /// One piece of one step.
  struct Job {
    const Stage* stage;
    std::size_t offset;
    /// How many jobs must have finished before it sends.
    std::size_t after;
  };

  /// Every rank takes the jobs in this order, which is why none can wait on another for ever.
  void schedule(std::size_t pieces) {
    for (std::size_t first = 0; first < pieces; first += kDepth) {
      const std::size_t batch = std::min(kDepth, pieces - first);
      for (const Stage& stage : stages_) {
        for (std::size_t piece = first; piece < first + batch; ++piece) {
          const std::size_t after = &stage == stages_.data() ? 0 : jobs_.size() + 1 - batch;
          jobs_.push_back({&stage, piece * piece_, after});
        }
      }
    }
  }

  /// Whether what arrives must wait in scratch: for the rest of its sum, or for its place to be
  /// sent from.
  [[nodiscard]] bool is_staged(const Stage& stage) const {
    const std::vector<Transfer>& receives = stage.step.receives;
    if (receives.size() > 1 && receives[0].action == Action::kReduce) return true;
    return !receives.empty() && overwrites_what_it_sends(call_);
  }

  [[nodiscard]] std::size_t size_of_piece(const Job& job, const Transfer& transfer) const {
    const std::size_t whole = transfer.count * width_;
    return std::min(piece_, whole - std::min(whole, job.offset));
  }

  [[nodiscard]] std::byte* staging(std::size_t job, std::size_t receive) const {
    return owner_.scratch_.data() + job % kSlots * slot_ + receive * lane_;
  }

  void add_receives(std::size_t index) {
    const Job& job = jobs_[index];
    const std::vector<Transfer>& receives = job.stage->step.receives;
    for (std::size_t i = 0; i < receives.size(); ++i) {
      const std::size_t size = size_of_piece(job, receives[i]);
      if (size == 0) continue;
      const int peer = receives[i].peer;
      if (is_staged(*job.stage)) {
        owner_.add(peer, false, {staging(index, i), size}, index % kSlots);
        continue;
      }
      std::optional<Sum> sum;
      if (receives[i].action == Action::kReduce) {
        sum = {places_.input(receives[i]) + job.offset, owner_.rank() < peer, call_.type,
               call_.reduction, divisor_at(call_, job.stage->index, owner_.size())};
      }
      owner_.add(peer, false, {places_.output(receives[i]) + job.offset, size}, index % kSlots,
                 sum);
    }
  }

  void add_sends(std::size_t index) {
    const Job& job = jobs_[index];
    for (const Transfer& send : job.stage->step.sends) {
      const std::size_t size = size_of_piece(job, send);
      if (size == 0) continue;
      owner_.add(send.peer, true, {places_.source(send, job.stage->index) + job.offset, size},
                 index % kSlots);
    }
  }

  void finish(std::size_t index) {
    owner_.await(index % kSlots);
    const Job& job = jobs_[index];
    if (!is_staged(*job.stage)) return;
    const std::vector<Transfer>& receives = job.stage->step.receives;
    if (receives[0].action == Action::kReduce) return combine(index);
    for (std::size_t i = 0; i < receives.size(); ++i) {
      if (const std::size_t size = size_of_piece(job, receives[i]))
        numeric::copy(staging(index, i), size, places_.output(receives[i]) + job.offset);
    }
  }

  /// In rank order, so that every rank that sums the same elements gets the same bits.
  void combine(std::size_t index) {
    const Job& job = jobs_[index];
    const std::vector<Transfer>& receives = job.stage->step.receives;
    const std::size_t size = size_of_piece(job, receives[0]);
    if (size == 0) return;
    inputs_.assign(owner_.size(), nullptr);
    inputs_[owner_.rank()] = places_.input(receives[0]) + job.offset;
    for (std::size_t i = 0; i < receives.size(); ++i) inputs_[receives[i].peer] = staging(index, i);
    std::erase(inputs_, nullptr);
    numeric::reduce(call_.type, call_.reduction, inputs_, size / width_,
                    places_.output(receives[0]) + job.offset,
                    divisor_at(call_, job.stage->index, owner_.size()));
  }

  Collectives& owner_;
  const Call& call_;
  Places places_;
  std::size_t width_;
  std::size_t piece_;
  /// The scratch for one receive, and for one job.
  std::size_t lane_ = 0;
  std::size_t slot_ = 0;
  std::vector<Stage> stages_;
  std::vector<Job> jobs_;
  std::vector<const std::byte*> inputs_;
};

Collectives::Collectives(Endpoint& endpoint, std::vector<int> members, int rank)
    : endpoint_(endpoint), members_(std::move(members)), rank_(rank) {}

void Collectives::run_plan(const Call& call, const Extents& extents) {
  Pipeline(*this, call, extents).run();
}

void Collectives::barrier() {
  std::vector<std::byte> marks(size());
  run({.operation = Operation::kAllGather,
       .send = &marks[rank_],
       .recv = marks.data(),
       .count = 1,
       .algorithm =
           size() <= kMaxRanksInADirectBarrier ? Algorithm::kDirect : Algorithm::kHalvingDoubling});
}

void Collectives::all_to_all_v(std::span<const std::span<const std::byte>> sends,
                               std::span<const std::span<std::byte>> receives,
                               std::size_t /*longest*/) {
  // The plan gives the order of the peers, and the caller the sizes.
  collective::Step step;
  plan_for({Operation::kAllToAll, nullptr, nullptr, 1}, size()).fill_step(rank_, 0, step);
  for (const Transfer& each : step.receives) {
    if (!receives[each.peer].empty()) add(each.peer, false, receives[each.peer], 0);
  }
  for (const Transfer& each : step.sends) {
    if (!sends[each.peer].empty()) add(each.peer, true, sends[each.peer], 0);
  }
  await(0);
  numeric::copy(sends[rank_].data(), sends[rank_].size(), receives[rank_].data());
}

void Collectives::add(int member, bool sending, std::span<const std::byte> bytes, std::size_t slot,
                      std::optional<Sum> sum) {
  std::atomic<int>& unfinished = unfinished_[slot];
  ++unfinished;
  unposted_.push_back({members_[member], Lane::kCollectives, sending,
                       const_cast<std::byte*>(bytes.data()), bytes.size(), signature_,
                       [&unfinished](const Failure*) { --unfinished; }, sum});
}

void Collectives::await(std::size_t slot) {
  if (!unposted_.empty()) endpoint_.post(unposted_);
  endpoint_.wait(unfinished_[slot]);
}

}  // namespace sennit::comm::udp
