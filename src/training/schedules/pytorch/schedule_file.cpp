#include "training/schedules/pytorch/schedule_file.h"

#include <fmt/core.h>

#include "training/schedules/pytorch/checked_table.h"

namespace sennit::training::pytorch {
namespace {

bool is_pass(const Cell& cell) { return cell.action.op < Op::kSendForward; }

Task task_of(const Action& action) {
  constexpr std::array kKinds = {PassKind::kForward, PassKind::kInputGradient,
                                 PassKind::kWeightGradient, PassKind::kBackward};
  PassKind kind = action.op == Op::kSendForward ? PassKind::kSendForward : PassKind::kSendBackward;
  if (action.op < Op::kSendForward) kind = kKinds[static_cast<std::size_t>(action.op)];
  return {kind, action.stage, action.micro_batch};
}

/// A message leaves as its pass ends, unless its send stands after a later pass. A receive only
/// names a buffer, so it takes no slot.
std::vector<Slot> slots_of(const Row& row, const CheckedTable& checked) {
  std::vector<Slot> slots;
  std::vector<std::size_t> slot_of_cell(row.cells.size());
  int last_pass = 0;
  for (int index = 0; index < std::ssize(row.cells); ++index) {
    const Cell& cell = row.cells[index];
    const auto [op, stage, micro_batch] = cell.action;
    if (is_pass(cell)) {
      last_pass = index;
      slot_of_cell[index] = slots.size();
      slots.push_back({task_of(cell.action)});
      if (cell.beside) slots.back().beside = task_of(*cell.beside);
    } else if (op == Op::kSendForward || op == Op::kSendBackward) {
      const bool is_forward = op == Op::kSendForward;
      const int source =
          checked.find({is_forward ? Op::kForward : Op::kInput, stage, micro_batch})->cell;
      if (source == last_pass) continue;
      Slot& slot = slots[slot_of_cell[source]];
      (slot.beside && !is_forward ? *slot.beside : slot.task).defers_send = true;
      slots.push_back({task_of(cell.action)});
    }
  }
  return slots;
}

}  // namespace

std::shared_ptr<const ListedSchedule> read_schedule_file(const TextFile& file,
                                                         std::vector<std::string>& warnings) {
  const Table table = read_cells(file);
  const CheckedTable checked(table);
  if (table.has_sharding) {
    warnings.push_back(fmt::format(
        "{}: UNSHARD, RESHARD and REDUCE_GRAD are not applied: the job's sharding and reshard say "
        "when parameters and gradients travel",
        file.name()));
  }
  std::vector<std::shared_ptr<const StageOrder>> orders;
  orders.reserve(table.rows.size());
  for (const Row& row : table.rows) {
    orders.push_back(std::make_shared<ListedOrder>(slots_of(row, checked), ListedOrder::Cycle{}));
  }
  return std::make_shared<ListedSchedule>(checked.micro_batches(), checked.rows(),
                                          std::move(orders));
}

}  // namespace sennit::training::pytorch
