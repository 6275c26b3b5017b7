#include "io/csv.h"

#include <algorithm>
#include <memory>

#include <csv.h>

#include "core/decimal_mark.h"
#include "core/strings.h"

namespace sennit {
namespace {

/// An empty line, a ruled one or a comment. A failed formula, such as #DIV/0!, is no comment.
bool is_skipped(std::string_view line) {
  const std::string_view first = line.substr(0, line.find_first_of(",;|\t "));
  if (line.starts_with('#')) return first != "#N/A" && first.find_first_of("!?", 2) == first.npos;
  return line.find_first_not_of("|+-=: ") == line.npos &&
         (line.find_first_of("|=") != line.npos || line.find("--") != line.npos || line.empty());
}

}  // namespace

CsvReader::CsvReader(const TextFile& file, Dialect dialect)
    : file_(file), dialect_(dialect), rest_(file.text()) {
  cells_.reserve(rest_.size());  // The cells are never longer than the text, so they never move.
  while (line_ + 1 < dialect.first_line) next_line();
}

std::string_view CsvReader::next_line() {
  ++line_;
  return take_line(rest_);
}

bool CsvReader::next(Row& row) {
  while (!rest_.empty()) {
    row.line = line_ + 1;
    row.cells.clear();
    if (is_skipped(trim(rest_.substr(0, rest_.find('\n'))))) {
      next_line();
      continue;
    }
    split_row(row);
    if (!std::ranges::all_of(row.cells, &std::string_view::empty)) return true;
  }
  return false;
}

void CsvReader::split_row(Row& row) {
  struct Sink {
    CsvReader& reader;
    Row& row;
    bool has_ended = false;
  } sink{*this, row};
  const auto on_cell = [](void* text, std::size_t size, void* state) {
    auto& [reader, to, has_ended] = *static_cast<Sink*>(state);
    if ((size == 0 && reader.dialect_.separator == ' ') || to.cells.size() > kMaxCsvColumns) return;
    const std::string_view kept = reader.cells_.append(static_cast<char*>(text), size);
    to.cells.push_back(trim(kept.substr(kept.size() - size)));
  };
  const auto on_row = [](int, void* state) { static_cast<Sink*>(state)->has_ended = true; };

  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> release(&parser, csv_free);
  csv_set_delim(&parser, dialect_.separator);
  while (!sink.has_ended) {  // A quoted cell may span lines.
    if (rest_.empty()) throw InputError(file_.location(row.line), "a quote here never closes");
    const std::string_view line = next_line();
    const std::size_t size =
        dialect_.has_trailing_comments ? std::min(line.find('#'), line.size()) : line.size();
    csv_set_blk_size(&parser, csv_get_buffer_size(&parser) + size + 2);
    csv_parse(&parser, line.data(), size, on_cell, on_row, &sink);
    if (size == line.size()) csv_parse(&parser, "\n", 1, on_cell, on_row, &sink);
    if (csv_error(&parser) != CSV_SUCCESS) throw std::bad_alloc();
    if (size < line.size()) sink.has_ended = csv_fini(&parser, on_cell, on_row, &sink) == 0;
  }
  if (row.cells.size() <= kMaxCsvColumns) return;
  throw InputError(file_.location(row.line),
                   "passes the limit of " + format_count(kMaxCsvColumns, "column"));
}

std::string CsvReader::plain(std::string_view cell,
                             const std::function<bool(const Row&)>& is_record) {
  const std::string_view digits = digits_before_unit(cell);
  const std::string unit(cell.substr(digits.size()));
  if (const std::optional<std::string> spelt = spell_if_unambiguous(digits)) return *spelt + unit;
  if (!spell_plainly(digits, '.')) return std::string(cell);
  if (!decimal_marks_) {
    decimal_marks_.emplace();
    CsvReader again(file_, dialect_);
    for (Row row; again.next(row);) {
      if (!is_record(row)) continue;
      for (const std::string_view other : row.cells) {
        const bool takes_point = spell_plainly(digits_before_unit(other), '.').has_value();
        const bool takes_comma = spell_plainly(digits_before_unit(other), ',').has_value();
        if (takes_point != takes_comma) decimal_marks_->insert(takes_point ? '.' : ',');
      }
    }
  }
  if (decimal_marks_->size() == 1) return *spell_plainly(digits, *decimal_marks_->begin()) + unit;
  // Where a point groups thousands, spreadsheets save with semicolons and copy with tabs.
  const bool is_in_doubt = dialect_.separator == ';' || dialect_.separator == '\t';
  if (decimal_marks_->empty() && !is_in_doubt && to_number(digits)) return std::string(cell);
  throw InputError("has a mark that could group thousands or begin decimals; write 1000 or 1.0");
}

char find_separator(const TextFile& file) {
  std::vector<std::string> lines;  // Without what they quote.
  for (std::string_view rest = file.text(); !rest.empty() && lines.size() < 100;) {
    const std::string_view line = take_line(rest);
    if (is_skipped(trim(line))) continue;
    std::copy_if(
        line.begin(), line.end(), std::back_inserter(lines.emplace_back()),
        [is_quoted = false](char letter) mutable { return !(is_quoted ^= letter == '"'); });
  }
  const auto with = [&](char letter) {
    return std::ranges::count_if(
        lines, [=](std::string_view line) { return line.find(letter) != line.npos; });
  };
  const std::ptrdiff_t enough = std::min<std::ptrdiff_t>(2, std::ssize(lines));
  // Commas come after these, between which they may be decimal marks.
  for (const char separator : {';', '\t', '|'}) {
    if (with(separator) >= std::max(enough, with(',') / 2 + 1)) return separator;
  }
  return with(',') >= enough || with(' ') <= with(',') ? ',' : ' ';
}

std::string csv_cell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

}  // namespace sennit
