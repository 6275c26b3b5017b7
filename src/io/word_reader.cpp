#include "io/word_reader.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "io/csv.h"
#include "io/decimal_mark.h"

namespace sennit {
namespace {

bool is_text(std::string_view word) {
  return static_cast<unsigned char>(word.front()) >= 'A' || word.front() == '(';
}

/// Makes one word of "100 Gbps". The words are views of one line.
std::vector<std::string_view> with_units_joined(const std::vector<std::string_view>& words) {
  std::vector<std::string_view> joined;
  for (const std::string_view word : words) {
    if (is_text(word) && !joined.empty() && Csv::is_number(joined.back())) {
      joined.back() = {joined.back().begin(), word.end()};
    } else {
      joined.push_back(word);
    }
  }
  return joined;
}

bool is_tabbed(const std::vector<std::string_view>& words) {
  return std::string_view(words.front().begin(), words.back().end()).find('\t') !=
         std::string::npos;
}

/// Makes one word of the cell "2 500", in a record that a spreadsheet saved.
std::vector<std::string_view> with_thousands_joined(const std::vector<std::string_view>& words) {
  constexpr std::size_t kFewestColumns = 5;
  std::vector<std::string_view> cells;
  for (const std::string_view word : words) {
    if (!cells.empty() && std::string_view(cells.back().end(), word.begin()) == " ") {
      cells.back() = {cells.back().begin(), word.end()};
    } else {
      cells.push_back(word);
    }
  }
  const auto is_one_number = [](std::string_view cell) {
    const std::string_view digits = digits_before_unit(cell);
    return digits.find(' ') == digits.npos || spell_plainly(digits, ',') ||
           spell_plainly(digits, '.');
  };
  return cells.size() >= kFewestColumns && std::ranges::all_of(cells, is_one_number) ? cells
                                                                                     : words;
}

}  // namespace

std::size_t WordReader::left_on_line() {
  if (next_word_ == words_.size() && file_.next_line()) {
    words_ = file_.words();
    next_word_ = 0;
  }
  return words_.size() - next_word_;
}

std::size_t WordReader::words_in_record(std::size_t most) {
  if (left_on_line() == 0 || next_word_ != 0) return left_on_line();
  if (file_.cells() > 1 || words_.size() > most) {
    words_ = with_thousands_joined(words_);
  } else if (!has_warned_of_cells_ && is_tabbed(words_) &&
             with_thousands_joined(words_).size() < words_.size()) {
    has_warned_of_cells_ = true;
    warnings_.push_back(
        fmt::format("{}: a space between digits parts two numbers here; remove it if it groups "
                    "thousands",
                    to_string(file_.location())));
  }
  return words_.size();
}

std::string_view WordReader::next(std::string_view what) {
  if (left_on_line() == 0) refuse(fmt::format("the file ends where {} should be", what));
  return words_[next_word_++];
}

void WordReader::skip_labels() {
  if (left_on_line() == 0 || next_word_ != 0 || !std::ranges::all_of(words_, is_text)) return;
  next_word_ = words_.size();
  warnings_.push_back(fmt::format("{}: these labels are skipped; columns are read by their place",
                                  to_string(file_.location())));
}

void WordReader::begin_record(std::size_t words, std::string_view form, std::int64_t index,
                              std::int64_t count) {
  if (left_on_line() == 0) {
    refuse(
        fmt::format("the file ends after {} of the {} records that it declares; correct the count "
                    "if it is whole",
                    index, count));
  }
  if (next_word_ != 0) refuse("this line is longer than the counts at the top allow");
  if (words_in_record(words) > words) words_ = with_units_joined(words_);
  if (words_.size() != words) {
    refuse(fmt::format("record {} of {} must be {}", index + 1, count, form));
  }
}

void WordReader::warn_of_more_records(std::string_view noun, std::int64_t count) {
  if (left_on_line() == 0 || !to_integer(words_[next_word_])) return;
  warnings_.push_back(fmt::format("{}: the file declares {}, so from here on it is not read",
                                  to_string(file_.location()), format_count(count, noun)));
}

}  // namespace sennit
