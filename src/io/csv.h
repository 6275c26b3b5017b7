#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "io/text_file.h"

namespace sennit {

inline constexpr int kMaxCsvColumns = 65'536;

/// The one table reader. It passes over `#` comments, ruled lines and rows of empty cells.
class CsvReader {
 public:
  struct Dialect {
    char separator = ',';  // ' ' stands for any run of spaces.
    int first_line = 1;
    bool has_trailing_comments = false;
  };

  struct Row {
    int line = 0;
    std::vector<std::string_view> cells;  // Trimmed and unquoted. They point into the reader.
  };

  /// `file` outlives the reader.
  CsvReader(const TextFile& file, Dialect dialect);
  CsvReader(const CsvReader&) = delete;

  /// Returns false at the end of the file.
  bool next(Row& row);

  /// Respells a cell's number as C++ reads it: "1,5us" becomes "1.5us". "1,000" is read by the
  /// decimal mark of the rows that are records, and is an InputError if they show none or both.
  std::string plain(std::string_view cell, const std::function<bool(const Row&)>& is_record);

 private:
  std::string_view next_line();
  void split_row(Row& row);

  const TextFile& file_;
  Dialect dialect_;
  std::string_view rest_;
  int line_ = 0;
  std::string cells_;
  std::optional<std::set<char>> decimal_marks_;  // Sought when a number first needs them.
};

/// The separator that most of the first lines have, so that a title's punctuation does not count.
char find_separator(const TextFile& file);

/// Writes text as a cell: quoted where CSV needs it, and never as a formula for a spreadsheet.
std::string csv_cell(std::string_view text);

}  // namespace sennit
