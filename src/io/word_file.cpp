#include "io/word_file.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/decimal_mark.h"
#include "core/strings.h"

namespace sennit {
namespace {

bool is_label(std::string_view word) { return word.find_first_of("0123456789.+-") != 0; }

/// A link or a flow, which opens with two nodes.
bool is_record(WordFile::Words words) {
  return (words.size() > 2 && to_integer(words[0]) && to_integer(words[1])) ||
         (!is_label(words[0]) &&
          std::ranges::any_of(words, [](auto word) { return word.find("->") != word.npos; }));
}

/// "16 hosts" is a title. A misspelt keyword is data, so that it is refused and not skipped.
bool is_data(WordFile::Words words, WordFile::Words keywords) {
  if (keywords.empty()) {
    return std::ranges::all_of(words.first(std::min<std::size_t>(words.size(), 3)),
                               [](auto word) { return to_number(word).has_value(); });
  }
  const std::optional<std::string_view> meant = nearest_choice(words[0], keywords);
  return meant ? lower_case(*meant) == lower_case(words[0]) ||
                     (words.size() == 2 && to_integer(words[1]))
               : is_record(words);
}

/// The separator is what follows the data's first word. The first line is 0 if there are no data.
CsvReader::Dialect find_dialect(const TextFile& file, WordFile::Words keywords,
                                std::string_view& remark) {
  CsvReader::Dialect dialect{.separator = ' ', .first_line = 0, .has_trailing_comments = true};
  std::string_view rest = file.text();
  for (int number = 1, titles = 0; !rest.empty() && titles <= kMaxTitleLines; ++number) {
    const std::string_view line = trim(take_line(rest)).substr(0, 256);
    std::string blanked(line.substr(0, line.find('#')));
    std::ranges::replace_if(
        blanked, [](char c) { return c == ';' || c == ',' || c == '"'; }, ' ');
    const std::vector<std::string_view> words = split_words(blanked);
    if (words.empty()) continue;
    if (dialect.first_line == 0 && !is_data(words, keywords)) {
      remark = " (what stands above was taken for a title)";
      ++titles;
      continue;
    }
    if (dialect.first_line == 0) dialect.first_line = number;
    if (words.size() == 1) continue;
    const std::size_t at = line.find_first_of(";,\t", words[0].data() - blanked.data());
    if (at < static_cast<std::size_t>(words[1].data() - blanked.data())) {
      dialect.separator = line[at];
    }
    break;
  }
  if (dialect.first_line == 0) remark = " (put # before each line of a long title)";
  return dialect;
}

}  // namespace

std::string title_warning(const TextFile& file, int line) {
  return to_string(file.location(line)) + ": what stands above this line is skipped as a title";
}

WordFile::WordFile(const TextFile& file, Words keywords, std::vector<std::string>& warnings)
    : file_(file),
      warnings_(warnings),
      dialect_(find_dialect(file, keywords, remark_)),
      reader_(file, dialect_) {
  if (dialect_.first_line > 0 && !remark_.empty()) {
    warnings.push_back(title_warning(file, dialect_.first_line));
  }
}

bool WordFile::opens_with_numbers(const TextFile& file) {
  std::string_view remark;
  return find_dialect(file, {}, remark).first_line > 0;
}

bool WordFile::next_line() {
  constexpr std::size_t kMinRecordCells = 5;
  if (row_.line > 0) remark_ = {};
  words_.clear();
  if (!reader_.next(row_)) return false;
  for (const std::string_view cell : row_.cells) {
    // In a spreadsheet's record, the cells "2 500" and "100 Gbps" are one word each.
    if (row_.cells.size() >= kMinRecordCells && cell.find(' ') != cell.npos &&
        opens_with_number(cell)) {
      words_.push_back(cell);
    } else {
      std::ranges::copy(split_words(cell), std::back_inserter(words_));
    }
  }
  return true;
}

void WordFile::next_record(std::int64_t index, std::int64_t count) {
  if (next_line() && index == 0 && std::ranges::all_of(words_, is_label)) {
    warnings_.push_back(to_string(location()) +
                        ": these labels are skipped; columns are read by their place");
    next_line();
  }
  if (!words_.empty()) return;
  refuse(fmt::format("the file ends after {} of the {} records that it declares", index, count));
}

void WordFile::warn_of_more_records(std::string_view noun, std::int64_t count) {
  if (!next_line() || !to_integer(words_[0])) return;
  warnings_.push_back(fmt::format("{}: the file declares {}, so from here on it is not read",
                                  to_string(location()), format_count(count, noun)));
}

std::size_t WordFile::cells() const {
  return dialect_.separator == ';' || dialect_.separator == ',' ? row_.cells.size() : 1;
}

std::string WordFile::plain(std::string_view word) {
  // These formats' own mark is the point, which only semicolons put in doubt.
  if (dialect_.separator != ';' && to_number(digits_before_unit(word))) return std::string(word);
  return reader_.plain(word, [](const CsvReader::Row& row) { return is_record(row.cells); });
}

std::int64_t WordFile::integer(std::string_view what, std::string_view word, std::int64_t min,
                               std::int64_t max) {
  const std::optional<std::int64_t> found = value(what, word, to_integer);
  if (found && *found >= min && *found <= max) return *found;
  refuse(fmt::format("{} \"{}\" is not a whole number from {} to {}", what, word, min, max));
}

double WordFile::number(std::string_view what, std::string_view word, double min, double max) {
  const std::optional<double> found = value(what, word, to_number);
  if (found && *found >= min && *found <= max) return *found;
  refuse(fmt::format("{} \"{}\" is not a number from {} to {}", what, word, min, max));
}

void WordFile::refuse(std::string_view problem) const {
  throw InputError(location(), fmt::format("{}{}", problem, remark_));
}

}  // namespace sennit
