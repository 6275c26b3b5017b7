#pragma once

#include <unordered_map>

#include "training/schedules/pytorch/cells.h"

namespace sennit::training::pytorch {

/// A table in which every pass and message stands once, in an order that can finish.
class CheckedTable {
 public:
  struct Place {
    int row = 0;
    int cell = 0;
  };

  /// Throws an InputError that names the cell at fault. `table` outlives it.
  explicit CheckedTable(const Table& table);

  [[nodiscard]] int micro_batches() const { return micro_batches_; }
  /// Returns the row of each stage.
  [[nodiscard]] const std::vector<int>& rows() const { return rows_; }
  /// A whole backward pass is found as either of its parts.
  [[nodiscard]] std::optional<Place> find(const Action& action) const;

 private:
  void add(const Action& action, Place place);
  void check_stages() const;
  void check_complete(int stage, int micro_batch) const;
  void check_progress() const;
  [[noreturn]] void refuse_hang(int row, const std::vector<int>& done) const;

  /// Whether a stage has a neighbour `step` away, and it is in another row.
  [[nodiscard]] bool talks_to(int stage, int step) const;
  /// Returns an action that this one needs and that is not among each row's first `done` cells.
  [[nodiscard]] std::optional<Action> unmet_need(const Action& action,
                                                 const std::vector<int>& done) const;
  /// The same for a row's next cell.
  [[nodiscard]] std::optional<Action> unmet_need(int row, const std::vector<int>& done) const;
  [[nodiscard]] const Cell& at(Place place) const {
    return table_.rows[place.row].cells[place.cell];
  }
  [[nodiscard]] std::string describe(Place place) const;
  [[noreturn]] void refuse(Place place, std::string_view problem) const;

  const Table& table_;
  std::unordered_map<std::int64_t, Place> places_;
  std::vector<int> rows_;
  int micro_batches_ = 0;
  Place highest_stage_;
  Place highest_micro_batch_;
};

}  // namespace sennit::training::pytorch
