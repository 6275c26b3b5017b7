#include "collective/checker/symbolic_run.h"

#include <list>
#include <utility>

#include "collective/rank_plan.h"

namespace sennit::collective::checker {
namespace {

using Payload = std::vector<Symbol>;

/// The messages on their way to one rank, by sender.
using Inbox = std::vector<std::list<Payload>>;

class SymbolicRank {
 public:
  SymbolicRank(const Plan& plan, int rank, Operands operands, Proof proof)
      : plan_(plan),
        rank_(rank),
        checks_claims_(proof == Proof::kForLibrary),
        own_(RankPlan::of(plan, rank, overlap(operands.input, operands.output))),
        memory_{operands, std::vector<Cell>(own_.scratch)} {
    for (const Cells cells : {operands.input, operands.output}) {
      for (Cell& cell : cells) cell.history = {};
    }
  }

  void send(int number, std::vector<Inbox>& inboxes) {
    if (!enter(number)) return;
    claim(step_->copies.empty() || !plan_.keeps_chunks(), "has to copy, so its chunks change");
    run_copies(step_->copies);
    for (const RankPlan::Send& send : step_->sends) {
      Payload& payload = inboxes[send.peer][rank_].emplace_back();
      const Cells from = memory_.to_read(send.from, send.count);
      for (Cell& cell : from) {
        join_message(cell, from, false);
        cell.history.read = true;
        cell.history.sent_in = number;
        payload.push_back(cell.value);
      }
    }
  }

  void receive(int number, Inbox& inbox) {
    if (!enter(number)) return;
    std::vector<Payload> arrived;
    for (const RankPlan::Receive& receive : step_->receives) {
      arrived.push_back(std::move(inbox[receive.peer].front()));
      inbox[receive.peer].pop_front();
      if (receive.sum == RankPlan::Receive::kCopied) land(arrived.back(), receive.to, true);
    }
    for (const RankPlan::Sum& sum : step_->sums) form(sum, arrived);
  }

  void close() { run_copies(own_.closing); }

 private:
  /// False if the rank has no part in the step.
  bool enter(int number) {
    number_ = number;
    const int index = number - own_.first_step;
    step_ = index >= 0 && index < std::ssize(own_.steps) ? &own_.steps[index] : nullptr;
    return step_ != nullptr;
  }

  void claim(bool holds, std::string_view otherwise) const {
    require(holds || !checks_claims_, "step {}: rank {} {}", number_, rank_, otherwise);
  }

  void run_copies(const std::vector<RankPlan::Copy>& copies) {
    for (const RankPlan::Copy& copy : copies) {
      const Cells from = memory_.to_read(copy.from, copy.count);
      const Cells to = memory_.to_write(copy.to, copy.count);
      copy_values(from, to);
      for (Cell& cell : from) cell.history.read = true;
      for (Cell& cell : to) cell.history.written = true;
    }
  }

  /// Executors cut messages into pieces, so a cell that two messages share while both may be under
  /// way must be in the same piece of each.
  void join_message(Cell& cell, Cells message, bool overwrites) const {
    const Cell* earlier = std::exchange(cell.history.message, message.data());
    const bool must_agree = overwrites || (earlier != nullptr && plan_.keeps_chunks());
    claim(!must_agree || earlier == message.data(), "has an element in messages of two ranges");
  }

  void land(const Payload& payload, Location location, bool is_copy) {
    const Cells to = memory_.to_write(location, std::ssize(payload));
    for (std::size_t i = 0; i < to.size(); ++i) {
      Cell& cell = to[i];
      const bool overwrites = cell.history.sent_in == number_;
      claim(!overwrites || (step_->overwrites_sends && step_->holds_receives),
            "overwrites what it sends, and does not say so");
      join_message(cell, to, overwrites);
      // A sum of which this cell's value is a part was made after that value had left.
      const bool follows = is_copy && payload[i].ranks != cell.value.ranks &&
                           (cell.value.ranks & ~payload[i].ranks) == 0;
      claim(step_->holds_receives || follows || !(cell.history.read || cell.history.written),
            "would be spoiled by a message that came early");
      cell.value = payload[i];
      cell.history.written = true;
    }
  }

  void form(const RankPlan::Sum& sum, const std::vector<Payload>& arrived) {
    const int ranks = plan_.spec().ranks;
    claim(!plan_.spec().algorithm->sums_once || std::ssize(sum.terms) == ranks - 1,
          "forms a partial sum, though the algorithm sums once");
    const Cells operand = memory_.to_read(sum.operand, sum.count);
    Payload totals;
    for (std::size_t i = 0; i < operand.size(); ++i) {
      claim(step_->holds_receives || !operand[i].history.written,
            "would add a message that came early to an operand that is not ready");
      Symbol& total = totals.emplace_back(operand[i].value);
      for (const int term : sum.terms) total = total + arrived[term][i];
      if (sum.divides) total = total / ranks;
    }
    land(totals, sum.to, false);
    for (Cell& cell : operand) cell.history.read = true;
  }

  const Plan& plan_;
  int rank_;
  bool checks_claims_;
  RankPlan own_;
  RankMemory memory_;
  int number_ = 0;
  const RankPlan::Step* step_ = nullptr;
};

}  // namespace

void run_on_symbols(const Plan& plan, std::span<const Operands> operands, Proof proof) {
  const int count = plan.spec().ranks;
  std::vector<SymbolicRank> ranks;
  ranks.reserve(count);
  for (int rank = 0; rank < count; ++rank) ranks.emplace_back(plan, rank, operands[rank], proof);
  std::vector<Inbox> inboxes(count, Inbox(count));
  for (int step = 0; step < plan.step_count(); ++step) {
    for (SymbolicRank& rank : ranks) rank.send(step, inboxes);
    for (int rank = 0; rank < count; ++rank) ranks[rank].receive(step, inboxes[rank]);
  }
  for (SymbolicRank& rank : ranks) rank.close();
}

}  // namespace sennit::collective::checker
