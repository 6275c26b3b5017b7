#include "io/csv.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/strings.h"
#include "io/decimal_mark.h"

namespace sennit {
namespace {

/// Excel's way to name the separator: a first line of "sep=;".
std::optional<char> declared_separator(std::string_view line) {
  if (line.size() == 5 && lower_case(line).starts_with("sep=")) return line.back();
  return std::nullopt;
}

/// A spreadsheet's failed formula begins as a comment does.
bool is_comment(std::string_view line) {
  const auto begins = [=](std::string_view error) { return line.starts_with(error); };
  constexpr std::array kErrors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return line.starts_with('#') && std::ranges::none_of(kErrors, begins);
}

/// Markdown and database shells draw one under the header.
bool is_rule(std::string_view line) {
  return line.find_first_of("|+") == 0 && line.find_first_not_of("|+-=: ") == line.npos;
}

bool has_unquoted(std::string_view line, char wanted) {
  bool is_quoted = false;
  return std::ranges::any_of(line, [&](char letter) {
    is_quoted ^= letter == '"';
    return letter == wanted && !is_quoted;
  });
}

/// The separator that most lines have, so a title's punctuation does not count. Commas come last,
/// as they may be decimal marks between the others.
char find_separator(const std::vector<TextFile::Line>& lines) {
  if (lines.empty()) return ',';
  if (const std::optional<char> declared = declared_separator(lines[0].text)) return *declared;
  const auto lines_with = [&](char separator) {
    return std::ranges::count_if(
        lines, [=](const TextFile::Line& line) { return has_unquoted(line.text, separator); });
  };
  const std::ptrdiff_t with_commas = lines_with(',');
  const std::ptrdiff_t at_least = std::min<std::ptrdiff_t>(2, std::ssize(lines));
  for (const char separator : {';', '\t', '|'}) {
    if (lines_with(separator) >= std::max(at_least, with_commas / 2 + 1)) return separator;
  }
  return with_commas >= at_least || lines_with(' ') <= with_commas ? ',' : ' ';
}

/// Removes the first cell from `line`, and leaves the separator after it.
std::string_view take_cell(std::string_view& line, char separator) {
  const std::size_t start = std::min(line.find_first_not_of(' '), line.size());
  std::size_t end = start;
  if (line.substr(start).starts_with('"')) {
    // A doubled quote closes the cell and opens it again.
    while (end < line.size() && line[end] == '"' && line.find('"', end + 1) != line.npos) {
      end = line.find('"', end + 1) + 1;
    }
  }
  end = std::min(line.find(separator, end), line.size());
  const std::string_view cell = trim(line.substr(0, end));
  line.remove_prefix(end);
  const bool is_quoted = cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"');
  return is_quoted ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

/// Stops one past the most columns.
std::vector<std::string_view> split_cells(std::string_view line, char separator) {
  if (separator == ' ') line = trim(line);
  std::vector<std::string_view> cells{take_cell(line, separator)};
  while (!line.empty() && std::ssize(cells) <= kMaxCsvColumns) {
    line.remove_prefix(1);
    cells.push_back(take_cell(line, separator));
  }
  return cells;
}

std::optional<double> read_with_mark(std::string_view cell, char decimal_mark) {
  const std::optional<std::string> plain = spell_plainly(cell, decimal_mark);
  return plain ? to_number(*plain) : std::nullopt;
}

/// TextFile::lines() would trim the tabs that stand for empty cells.
std::vector<TextFile::Line> lines_with_cells(const TextFile& file) {
  std::vector<TextFile::Line> lines;
  int number = 0;
  for (std::string_view rest = file.text(); !rest.empty() && std::ssize(lines) <= kMaxCsvCells;) {
    const std::string_view line = take_line(rest);
    ++number;
    const std::string_view trimmed = trim(line);
    if (trimmed.empty() || is_comment(trimmed) || is_rule(trimmed)) continue;
    lines.push_back({number, line});
  }
  return lines;
}

}  // namespace

Csv::Csv(const TextFile& file, const RowCheck& check) {
  const std::vector<TextFile::Line> lines = lines_with_cells(file);
  separator_ = find_separator(lines);
  std::int64_t cell_count = 0;
  for (const TextFile::Line& line : lines) {
    std::vector<std::string_view> cells = split_cells(line.text, separator_);
    cell_count += std::ssize(cells);
    if (std::ssize(cells) > kMaxCsvColumns || cell_count > kMaxCsvCells) {
      throw InputError(
          file.location(line.number),
          fmt::format("passes the limit of {} or {}; list only what is not zero",
                      format_count(kMaxCsvColumns, "column"), format_count(kMaxCsvCells, "cell")));
    }
    if (declared_separator(line.text) || std::ranges::all_of(cells, &std::string_view::empty))
      continue;
    rows_.push_back({line.number, std::move(cells)});
    check(rows_.back());
  }
  find_decimal_mark();
}

/// The first cell that is a number under only one convention settles it for the file.
void Csv::find_decimal_mark() {
  for (const Row& row : rows_) {
    if (row.cells.size() == 1 && rows_.size() > 1) continue;  // A title.
    for (std::string_view cell : row.cells) {
      if (cell.find_first_of(".,") == cell.npos) continue;
      if (const std::string_view digits = digits_of_size(cell); !digits.empty()) cell = digits;
      decimal_mark_ = decimal_mark_of(cell);
      if (decimal_mark_) return;
    }
  }
}

bool Csv::is_number(std::string_view cell) {
  return to_number(cell) || read_with_mark(cell, '.') || read_with_mark(cell, ',');
}

std::string_view Csv::digits_of_size(std::string_view cell) {
  if (!cell.ends_with('B') && !cell.ends_with('b')) return {};
  const std::string_view digits = cell.substr(0, cell.find_last_of("0123456789.") + 1);
  return trim(cell.substr(digits.size())).size() <= 3 && is_number(digits) ? digits : "";
}

std::optional<double> Csv::number(std::string_view cell) const {
  if (cell.find_first_of(".,' ") == cell.npos) return to_number(cell);
  if (decimal_mark_) return read_with_mark(cell, *decimal_mark_);
  const std::optional<double> with_point = read_with_mark(cell, '.');
  // Where a point groups thousands, spreadsheets save with semicolons and copy with tabs.
  const bool is_in_doubt = separator_ == ';' || separator_ == '\t' || cell.find(',') != cell.npos;
  if (is_in_doubt && with_point != read_with_mark(cell, ',')) {
    throw InputError(std::string(kAmbiguousMark));
  }
  return with_point;
}

std::string csv_cell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

}  // namespace sennit
