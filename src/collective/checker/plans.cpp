#include <map>
#include <tuple>

#include "collective/checker.h"
#include "collective/checker/symbolic_run.h"

namespace sennit::collective::checker {
namespace {

/// One end of a message, ordered by its pair of ranks.
struct Envelope {
  int from;
  int to;
  std::int64_t count;

  bool operator<(const Envelope& other) const {
    return std::tie(from, to) < std::tie(other.from, other.to);
  }
};

/// From its first element to its last.
std::int64_t span_of(const Transfer& transfer) {
  const std::int64_t gaps = transfer.comb == 0 ? 0 : (transfer.count - 1) / transfer.comb;
  return transfer.count + gaps * transfer.comb;
}

void check_transfer(const Plan& plan, int step, int rank, const Transfer& transfer) {
  require(transfer.peer >= 0 && transfer.peer < plan.spec().ranks && transfer.peer != rank,
          "step {}: rank {} cannot have rank {} as a peer", step, rank, transfer.peer);
  require(transfer.count > 0, "step {}: rank {} has an empty transfer", step, rank);
  const std::int64_t size = plan.size_of(transfer.space, rank);
  require(transfer.offset >= 0 && transfer.comb >= 0 && transfer.count <= size &&
              span_of(transfer) <= size - transfer.offset,
          "step {}: rank {} reaches outside its buffer", step, rank);
}

/// Combs may interleave, so only the symbols can tell whether theirs collide.
void check_receives_apart(int step, int rank, std::vector<Transfer>& receives) {
  const auto start_of = [](const Transfer& each) { return std::pair(each.space, each.offset); };
  std::ranges::sort(receives, {}, start_of);
  for (std::size_t i = 1; i < receives.size(); ++i) {
    const Transfer& one = receives[i - 1];
    const Transfer& next = receives[i];
    const bool share_a_sum = start_of(one) == start_of(next) && one.count == next.count &&
                             one.comb == next.comb && one.action == Action::kReduce &&
                             next.action == Action::kReduce;
    const std::int64_t first_run = one.comb == 0 ? one.count : std::min(one.comb, one.count);
    require(share_a_sum || one.space != next.space || one.offset + first_run <= next.offset,
            "step {}: rank {} has two receives that overlap, and are not terms of one sum", step,
            rank);
  }
}

void check_matched(int step, std::vector<Envelope>& sent, std::vector<Envelope>& awaited) {
  std::stable_sort(sent.begin(), sent.end());
  std::stable_sort(awaited.begin(), awaited.end());
  for (std::size_t i = 0; i < std::max(sent.size(), awaited.size()); ++i) {
    if (i == awaited.size() || (i < sent.size() && sent[i] < awaited[i])) {
      throw CheckFailure(fmt::format("step {}: rank {} does not receive what rank {} sends", step,
                                     sent[i].to, sent[i].from));
    }
    require(i < sent.size() && !(awaited[i] < sent[i]) && awaited[i].count == sent[i].count,
            "step {}: rank {} waits for {} elements that rank {} does not send", step,
            awaited[i].to, awaited[i].count, awaited[i].from);
  }
}

/// Returns the elements that each rank receives, or nothing if the budget runs out.
std::vector<std::int64_t> check_messages(const Plan& plan, std::int64_t budget) {
  std::vector<std::int64_t> received(plan.spec().ranks);
  Step step;
  std::vector<Envelope> sent;
  std::vector<Envelope> awaited;
  for (int number = 0; number < plan.step_count(); ++number) {
    sent.clear();
    awaited.clear();
    for (int rank = 0; rank < plan.spec().ranks; ++rank) {
      if (--budget < 0) return {};
      const auto [begin, end] = plan.steps(rank);
      if (number < begin || number >= end) continue;
      plan.fill_step(rank, number, step);
      budget -= std::ssize(step.sends) + std::ssize(step.receives);
      for (const Transfer& send : step.sends) {
        check_transfer(plan, number, rank, send);
        sent.push_back({rank, send.peer, send.count});
      }
      for (const Transfer& receive : step.receives) {
        check_transfer(plan, number, rank, receive);
        awaited.push_back({receive.peer, rank, receive.count});
        received[rank] += receive.count;
      }
      check_receives_apart(number, rank, step.receives);
    }
    check_matched(number, sent, awaited);
  }
  return received;
}

/// No correct plan brings a rank fewer elements than its output needs from the others.
void check_coverage(const Spec& spec, std::span<const std::int64_t> received) {
  const Slices slices(spec.elements, spec.ranks);
  for (int rank = 0; spec.ranks > 1 && rank < std::ssize(received); ++rank) {
    const auto [input, output] = extents_of(spec, rank);
    const std::int64_t own = spec.operation == Operation::kBroadcast
                                 ? input.count
                                 : std::min(input.count, slices.count(rank));
    const std::int64_t needed = output.count - (reduces(spec.operation) ? 0 : own);
    if (received[rank] >= needed) continue;
    throw CheckFailure(
        fmt::format("rank {} receives {} elements, and needs {}", rank, received[rank], needed));
  }
}

/// Elements by peer: those sent, and those received.
using Traffic = std::array<std::map<int, std::int64_t>, 2>;

void add_traffic(const Step& step, Traffic& traffic) {
  for (const Transfer& send : step.sends) traffic[0][send.peer] += send.count;
  for (const Transfer& receive : step.receives) traffic[1][receive.peer] += receive.count;
}

void check_waves(const Plan& plan) {
  Step step;
  for (const Wave& wave : plan.waves()) {
    for (int rank = 0; rank < plan.spec().ranks; ++rank) {
      Traffic of_steps;
      const auto [begin, end] = plan.steps(rank);
      for (int number = std::max(begin, wave.steps.begin); number < std::min(end, wave.steps.end);
           ++number) {
        plan.fill_step(rank, number, step);
        add_traffic(step, of_steps);
      }
      Traffic of_wave;
      plan.fill_wave(rank, wave, step);
      add_traffic(step, of_wave);
      require(of_steps == of_wave, "steps {} to {} of rank {} do not keep their pattern's pace",
              wave.steps.begin, wave.steps.end - 1, rank);
    }
  }
}

void check_results(const Plan& plan, Proof proof, bool in_place) {
  const Spec& spec = plan.spec();
  const Problem problem(spec.operation, spec.ranks, spec.elements, spec.root, in_place);
  run_on_symbols(plan, problem.operands(), proof);
  problem.check_outputs(proof == Proof::kForLibrary);
}

}  // namespace
}  // namespace sennit::collective::checker

namespace sennit::collective {

std::optional<std::string> find_unmatched(const Plan& plan, std::int64_t budget) {
  return checker::flaw_of(
      [&] { checker::check_coverage(plan.spec(), checker::check_messages(plan, budget)); });
}

std::optional<std::string> find_flaw(const Plan& plan, Proof proof) {
  return checker::flaw_of([&] {
    checker::check_messages(plan, INT64_MAX);
    checker::check_results(plan, proof, false);
    const Spec& spec = plan.spec();
    const bool has_in_place_form =
        spec.operation != Operation::kAllToAll || spec.elements % spec.ranks == 0;
    if (proof == Proof::kForLibrary && has_in_place_form) checker::check_results(plan, proof, true);
    checker::check_waves(plan);
  });
}

}  // namespace sennit::collective
