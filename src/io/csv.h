#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/text_file.h"

namespace sennit {

inline constexpr int kMaxCsvColumns = 16'384;  // As many as a spreadsheet has.
inline constexpr std::int64_t kMaxCsvCells = 100'000'000;

/// A table as people and spreadsheets save it: cells between commas, semicolons, tabs, bars or
/// spaces, quoted or not, with decimal points or decimal commas. Points into its TextFile.
class Csv {
 public:
  struct Row {
    int line = 0;
    /// Trimmed, and without their quotes.
    std::vector<std::string_view> cells;
  };

  /// Sees each row as it is split, and may throw to spare the memory that the rest would take.
  using RowCheck = std::function<void(const Row&)>;

  Csv(const TextFile& file, const RowCheck& check);
  Csv(TextFile&&, const RowCheck&) = delete;

  /// Without comments (`#`), ruled lines and rows of empty cells.
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

  /// Whether a cell is a number under any convention for decimals and thousands.
  static bool is_number(std::string_view cell);

  /// The number in a cell such as "1,5 MB". Empty if the cell is no size.
  static std::string_view digits_of_size(std::string_view cell);

  /// A cell's value, or nothing if it is no number under this file's convention. Throws an
  /// InputError, to follow the cell's text, if nothing in the file shows what "1,000" means.
  [[nodiscard]] std::optional<double> number(std::string_view cell) const;

 private:
  void find_decimal_mark();

  char separator_;
  std::vector<Row> rows_;
  std::optional<char> decimal_mark_;
};

/// Text as a cell: quoted where CSV needs it, and never in a form that a spreadsheet would run as a
/// formula.
std::string csv_cell(std::string_view text);

}  // namespace sennit
