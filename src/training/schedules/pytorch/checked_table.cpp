#include "training/schedules/pytorch/checked_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training::pytorch {
namespace {

constexpr int kNoRow = -1;

std::int64_t key_of(const Action& action) {
  return (std::int64_t{action.micro_batch} * kMaxStages + action.stage) * 8 +
         static_cast<int>(action.op);
}

/// Returns how far the stage at the other end of a message is.
int step_of_message(Op op) { return op == Op::kSendForward || op == Op::kReceiveBackward ? 1 : -1; }

}  // namespace

CheckedTable::CheckedTable(const Table& table) : table_(table) {
  for (int row = 0; row < std::ssize(table.rows); ++row) {
    const std::vector<Cell>& cells = table.rows[row].cells;
    if (cells.empty()) throw InputError({table.file, table.rows[row].line}, "this row has no pass");
    for (int cell = 0; cell < std::ssize(cells); ++cell) {
      add(cells[cell].action, {row, cell});
      if (cells[cell].beside) add(*cells[cell].beside, {row, cell});
    }
  }
  check_stages();
  for (int stage = 0; stage < std::ssize(rows_); ++stage) {
    for (int batch = 0; batch < micro_batches_; ++batch) check_complete(stage, batch);
  }
  check_progress();
}

std::optional<CheckedTable::Place> CheckedTable::find(const Action& action) const {
  const auto found = places_.find(key_of(action));
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

void CheckedTable::add(const Action& action, Place place) {
  const auto [op, stage, micro_batch] = action;
  if (op == Op::kBackward) {
    add({Op::kInput, stage, micro_batch}, place);
    return add({Op::kWeight, stage, micro_batch}, place);
  }
  if (stage >= std::ssize(rows_)) {
    rows_.resize(stage + 1, kNoRow);
    highest_stage_ = place;
  }
  if (micro_batch >= micro_batches_) {
    micro_batches_ = micro_batch + 1;
    highest_micro_batch_ = place;
  }
  if (const int row = std::exchange(rows_[stage], place.row); row != kNoRow && row != place.row) {
    refuse(place, fmt::format("is of stage {}, which line {} has too; keep each stage in one row",
                              stage, table_.rows[row].line));
  }
  if (const auto [earlier, is_new] = places_.try_emplace(key_of(action), place); !is_new) {
    refuse(place, fmt::format("repeats the work of {}; remove one", describe(earlier->second)));
  }
}

void CheckedTable::check_stages() const {
  if (const auto missing = std::ranges::find(rows_, kNoRow); missing != rows_.end()) {
    refuse(highest_stage_, fmt::format("is of stage {}, but no row has stage {}; add its passes",
                                       rows_.size() - 1, missing - rows_.begin()));
  }
  if (rows_.size() % table_.rows.size() == 0) return;
  refuse(highest_stage_,
         fmt::format("makes {}, which do not divide among {}; give each row as many",
                     format_count(std::ssize(rows_), "stage"),
                     format_count(std::ssize(table_.rows), "row")));
}

void CheckedTable::check_complete(int stage, int micro_batch) const {
  const auto of = [&](Op op) { return Action{op, stage, micro_batch}; };
  const std::optional<Place> forward = find(of(Op::kForward));
  const std::optional<Place> input = find(of(Op::kInput));
  const auto lacks = [&](Place place, Op op, std::string_view more = "") {
    refuse(place, fmt::format("has no {}{}; add it", table_.spell(of(op)), more));
  };
  if (!forward && input) lacks(*input, Op::kForward);
  if (!forward) {
    refuse(highest_micro_batch_,
           fmt::format("makes {}, but line {} has no {}; add its passes",
                       format_count(micro_batches_, "micro-batch"), table_.rows[rows_[stage]].line,
                       table_.spell(of(Op::kForward))));
  }
  if (!input) lacks(*forward, find(of(Op::kWeight)) ? Op::kInput : Op::kBackward);
  if (!find(of(Op::kWeight))) {
    lacks(*input, Op::kWeight,
          table_.is_old ? ", which a B needs in a file that has BW or W, and no I" : "");
  }
  if (!table_.has_messages) return;
  for (const Op op :
       {Op::kSendForward, Op::kReceiveForward, Op::kSendBackward, Op::kReceiveBackward}) {
    const std::optional<Place> message = find(of(op));
    const bool is_needed = talks_to(stage, step_of_message(op));
    if (message && !is_needed) refuse(*message, "has no other rank at its far end; remove it");
    if (!message && is_needed) {
      lacks(op < Op::kSendBackward ? *forward : *input, op, ", though the file lists messages");
    }
  }
}

/// Runs each row until it must wait, and again when the row that it waits for has moved.
void CheckedTable::check_progress() const {
  std::vector<int> done(table_.rows.size());
  std::vector<std::vector<int>> waiters(done.size());
  std::vector<int> woken(done.size());
  std::iota(woken.begin(), woken.end(), 0);
  const auto has_ended = [&](int row) { return done[row] == std::ssize(table_.rows[row].cells); };
  while (!woken.empty()) {
    const int row = woken.back();
    woken.pop_back();
    for (; !has_ended(row); ++done[row]) {
      if (const std::optional<Action> need = unmet_need(row, done)) {
        waiters[rows_[need->stage]].push_back(row);
        break;
      }
      woken.insert(woken.end(), waiters[row].begin(), waiters[row].end());
      waiters[row].clear();
    }
  }
  for (int row = 0; row < std::ssize(done); ++row) {
    if (!has_ended(row)) refuse_hang(row, done);
  }
}

/// Follows the waits to a row that is in their circle, since a row outside it is not at fault.
void CheckedTable::refuse_hang(int row, const std::vector<int>& done) const {
  for (std::size_t hop = 0; hop < done.size(); ++hop) row = rows_[unmet_need(row, done)->stage];
  std::string circle;
  int waiting = row;
  do {
    const Place need = *find(*unmet_need(waiting, done));
    waiting = need.row;
    circle += fmt::format("{} waits for {}", circle.empty() ? "it" : ", which", describe(need));
    if (waiting == row) {
      circle += need.cell == done[row] ? ", itself" : ", which comes after it";
    } else if (need.cell != done[waiting]) {
      circle += fmt::format(", which comes after {}", describe({waiting, done[waiting]}));
    }
  } while (waiting != row);
  refuse({row, done[row]}, fmt::format("would hang: {}; change the order", circle));
}

bool CheckedTable::talks_to(int stage, int step) const {
  const int other = stage + step;
  return other >= 0 && other < std::ssize(rows_) && rows_[other] != rows_[stage];
}

std::optional<Action> CheckedTable::unmet_need(const Action& action,
                                               const std::vector<int>& done) const {
  using enum Op;
  const int stage = action.stage;
  std::optional<Action> unmet;
  const auto need = [&](Op op, int of_stage) {
    const Action needed{op, of_stage, action.micro_batch};
    const std::optional<Place> place = of_stage < 0 ? std::nullopt : find(needed);
    if (!unmet && place && place->cell >= done[place->row]) unmet = needed;
  };
  // A need that the table lacks is past the model's end, or a message that it does not list.
  if (action.op == kForward) {
    need(kReceiveForward, stage);
    need(kForward, stage - 1);
    need(kSendForward, stage - 1);
  } else if (action.op == kInput || action.op == kBackward) {
    need(kForward, stage);
    need(kReceiveBackward, stage);
    if (stage + 1 == std::ssize(rows_)) return unmet;
    need(kInput, stage + 1);
    need(kSendBackward, stage + 1);
  } else if (action.op == kWeight || action.op == kSendBackward) {
    need(kInput, stage);
  } else if (action.op == kSendForward) {
    need(kForward, stage);
  }
  return unmet;
}

std::optional<Action> CheckedTable::unmet_need(int row, const std::vector<int>& done) const {
  const Cell& cell = at({row, done[row]});
  const std::optional<Action> need = unmet_need(cell.action, done);
  return need || !cell.beside ? need : unmet_need(*cell.beside, done);
}

std::string CheckedTable::describe(Place place) const {
  return fmt::format("{} (line {}, cell {})", table_.spell(at(place)), table_.rows[place.row].line,
                     at(place).column);
}

void CheckedTable::refuse(Place place, std::string_view problem) const {
  table_.refuse(table_.rows[place.row], at(place), problem);
}

}  // namespace sennit::training::pytorch
