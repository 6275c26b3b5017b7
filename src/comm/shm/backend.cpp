#include "comm/shm/backend.h"

#include <algorithm>

#include "core/check.h"
#include "numeric/reduce.h"

namespace sennit::comm::shm {
namespace {

/// What all ranks must agree on to lay a step's messages out in their outboxes.
struct OutboxLayout {
  std::int64_t longest = 0;
  /// The most messages between one pair of ranks.
  int per_pair = 1;
  /// Whether any rank sends two different messages. If none does, its peers all read one copy.
  bool has_partitions = false;

  /// `number` counts the messages between the pair.
  [[nodiscard]] int partition(int receiver, int number) const {
    return has_partitions ? receiver * per_pair + number : 0;
  }
};

OutboxLayout layout_of(const collective::Plan& plan, int number, collective::Step& step) {
  OutboxLayout layout;
  for (int rank = 0; rank < plan.spec().ranks; ++rank) {
    plan.fill_step(rank, number, step);
    std::array<std::uint8_t, kMaxRanks> sent_to{};
    for (const collective::Transfer& send : step.sends) {
      const collective::Transfer& first = step.sends.front();
      layout.longest = std::max(layout.longest, send.count);
      layout.per_pair = std::max<int>(layout.per_pair, ++sent_to[send.peer]);
      layout.has_partitions |= send.offset != first.offset || send.count != first.count ||
                               send.space != first.space || send.comb != first.comb;
    }
  }
  return layout;
}

}  // namespace

/// An exchange for each step of a plan. Only their addresses and sizes change from call to call.
class ShmBackend::Exchanges final : public Prepared {
 public:
  Exchanges(Exchange& exchange, const collective::Plan& plan, RankPlan rank_plan, int rank)
      : Prepared(std::move(rank_plan)), exchange_(exchange) {
    collective::Step transfers;
    steps_.reserve(plan.step_count());
    for (int number = 0; number < plan.step_count(); ++number) {
      const int index = number - own().first_step;
      const bool takes_part = index >= 0 && index < std::ssize(own().steps);
      add_step(takes_part ? own().steps[index] : idle_, layout_of(plan, number, transfers), rank,
               plan.spec().ranks);
    }
  }

  void run_steps(const Call& call, const Buffers& buffers) override {
    for (Step& step : steps_) {
      const RankPlan::Step& own = *step.own;
      buffers.copy(own.copies);
      // Without partitions, all the sends are one.
      for (std::size_t i = 0; i < step.messages.sends.size(); ++i) {
        step.sends[i].data = buffers.at(own.sends[i].from);
        step.sends[i].size = buffers.bytes(own.sends[i].count);
      }
      for (std::size_t i = 0; i < step.messages.receives.size(); ++i) {
        if (!step.receives[i].is_term) step.receives[i].data = buffers.at(own.receives[i].to);
        step.receives[i].size = buffers.bytes(own.receives[i].count);
      }
      for (std::size_t i = 0; i < step.messages.sums.size(); ++i) {
        step.sums[i].operand = buffers.at(own.sums[i].operand);
        step.sums[i].data = buffers.at(own.sums[i].to);
        step.sums[i].size = buffers.bytes(own.sums[i].count);
      }
      step.messages.longest = buffers.bytes(step.longest);
      step.messages.type = call.type;
      step.messages.reduction = call.reduction;
      if (step.messages.longest > 0) exchange_.run(step.messages);
    }
  }

 private:
  struct Step {
    const RankPlan::Step* own;
    std::int64_t longest;
    std::vector<Outgoing> sends{};
    std::vector<Incoming> receives{};
    std::vector<Combination> sums{};
    Messages messages{};
  };

  void add_step(const RankPlan::Step& own, const OutboxLayout& layout, int rank, int ranks) {
    Step& step = steps_.emplace_back(Step{&own, layout.longest});
    std::array<std::uint8_t, kMaxRanks> between{};
    for (const RankPlan::Send& send : own.sends) {
      step.sends.push_back({layout.partition(send.peer, between[send.peer]++), nullptr, 0});
      if (!layout.has_partitions) break;
    }
    between = {};
    for (const RankPlan::Receive& receive : own.receives) {
      step.receives.push_back({receive.peer, layout.partition(rank, between[receive.peer]++),
                               nullptr, 0, receive.sum != RankPlan::Receive::kCopied});
    }
    for (const RankPlan::Sum& sum : own.sums) {
      CHECK(sum.terms.size() < kMaxRanks);
      step.sums.push_back({.terms = sum.terms,
                           .operand_position = sum.operand_position,
                           .divisor = sum.divides ? ranks : 1});
    }
    step.messages = {.sends = step.sends,
                     .receives = step.receives,
                     .sums = step.sums,
                     .partitions = layout.has_partitions ? ranks * layout.per_pair : 1,
                     .overwrites = own.overwrites_sends};
  }

  Exchange& exchange_;
  RankPlan::Step idle_;
  std::vector<Step> steps_;
};

std::unique_ptr<PlanBackend::Prepared> ShmBackend::prepare(const collective::Plan& plan,
                                                           RankPlan own, std::size_t /*width*/) {
  return std::make_unique<Exchanges>(exchange_, plan, std::move(own), rank());
}

void ShmBackend::all_to_all_v(std::span<const std::span<const std::byte>> sends,
                              std::span<const std::span<std::byte>> receives, std::size_t longest) {
  const OutboxLayout layout{.has_partitions = size() > 2};
  std::array<Outgoing, kMaxRanks> outgoing;
  std::array<Incoming, kMaxRanks> incoming;
  std::size_t send_count = 0;
  std::size_t receive_count = 0;
  // Each rank starts with a different peer.
  for (int distance = 1; distance < size(); ++distance) {
    const int to = (rank() + distance) % size();
    const int from = (rank() + size() - distance) % size();
    if (!sends[to].empty()) {
      outgoing[send_count++] = {layout.partition(to, 0), sends[to].data(), sends[to].size()};
    }
    if (!receives[from].empty()) {
      incoming[receive_count++] = {from, layout.partition(rank(), 0), receives[from].data(),
                                   receives[from].size(), false};
    }
  }
  if (size() > 1) {
    exchange_.run({.sends = {outgoing.data(), send_count},
                   .receives = {incoming.data(), receive_count},
                   .longest = longest,
                   .partitions = layout.has_partitions ? size() : 1});
  }
  numeric::copy(sends[rank()].data(), sends[rank()].size(), receives[rank()].data());
}

}  // namespace sennit::comm::shm
