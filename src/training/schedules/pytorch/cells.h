#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/text_file.h"

// The cells of PyTorch's schedule file. What PyTorch calls a stage is a chunk here, and a row is a
// pipeline rank.
namespace sennit::training::pytorch {

inline constexpr int kMaxStages = 4096;

enum class Op : std::uint8_t {
  kForward,
  kInput,
  kWeight,
  kBackward,
  kSendForward,
  kReceiveForward,
  kSendBackward,
  kReceiveBackward,
};

struct Action {
  Op op = Op::kForward;
  int stage = 0;
  int micro_batch = 0;
};

struct Cell {
  Action action;
  /// If set, `action` is a forward pass, and this backward pass overlaps it.
  std::optional<Action> beside{};
  int column = 0;
};

struct Row {
  int line = 0;
  std::vector<Cell> cells;
};

struct Table {
  std::string file;
  std::vector<Row> rows;
  /// Older files write BW for a whole backward pass, and B for its input gradients.
  bool is_old = false;
  bool has_messages = false;
  bool has_sharding = false;  // Such cells are left out of the rows.

  /// These spell an action as the file does.
  [[nodiscard]] std::string spell(const Action& action) const;
  [[nodiscard]] std::string spell(const Cell& cell) const;
  /// `problem` continues a sentence that begins with the cell.
  [[noreturn]] void refuse(const Row& row, const Cell& cell, std::string_view problem) const;
};

/// Refuses a cell that is no action. A row with no action at all is a title or a note.
Table read_cells(const TextFile& file);

}  // namespace sennit::training::pytorch
