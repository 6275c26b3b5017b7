#include "io/word_file.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "io/decimal_mark.h"

namespace sennit {
namespace {

using Words = std::span<const std::string_view>;

bool opens_with_digit(std::string_view word) { return word.front() >= '0' && word.front() <= '9'; }

/// "16 hosts, week 3" is a title.
bool is_line_of_numbers(Words words) {
  return std::ranges::all_of(words.first(std::min<std::size_t>(words.size(), 3)),
                             [](std::string_view word) { return to_number(word).has_value(); });
}

bool is_flow(Words words) {
  return opens_with_digit(words[0]) && std::ranges::any_of(words, [](std::string_view word) {
           return word.find("->") != word.npos;
         });
}

/// A misspelt keyword counts, and so does "Nodes=4", so that they are refused and not skipped.
bool is_line_of_keywords(Words words, Words keywords) {
  const std::string_view first = words[0].substr(0, words[0].find('='));
  const std::optional<std::string_view> meant = nearest_choice(first, keywords);
  if (meant && lower_case(*meant) == lower_case(first)) return true;
  return (meant && words.size() == 2 && to_integer(words[1])) || is_flow(words);
}

/// One word, or a number and its unit.
bool is_one_value(std::string_view cell) {
  const std::vector<std::string_view> words = split_words(cell);
  return words.size() < 2 ||
         (words.size() == 2 && opens_with_digit(words[0]) && !opens_with_digit(words[1]));
}

}  // namespace

std::string title_warning(const TextFile& file, int line) {
  return fmt::format("{}: what stands above this line is skipped as a title",
                     to_string(file.location(line)));
}

bool WordFile::Cursor::advance() {
  words.clear();
  for (int passed = 1; !rest.empty(); ++passed) {
    text = take_line(rest);
    text = text.substr(0, text.find('#'));
    bool is_quoted = false;
    std::size_t begin = 0;
    cells = 1;
    for (std::size_t at = 0; at <= text.size(); ++at) {
      const char letter = at < text.size() ? text[at] : ' ';
      is_quoted ^= letter == '"';
      const bool ends_cell = letter == ';' || (letter == ',' && splits_at_commas && !is_quoted);
      if (ends_cell) ++cells;
      if (!ends_cell && letter != ' ' && letter != '\t' && letter != '"') continue;
      if (at > begin) words.push_back(text.substr(begin, at - begin));
      begin = at + 1;
    }
    if (words.empty()) continue;
    line += passed;
    return true;
  }
  return false;
}

WordFile::WordFile(const TextFile& file, Words keywords, std::vector<std::string>& warnings)
    : file_(file), start_{.rest = file.text()} {
  skip_title(keywords, warnings);
  find_separator();
  cursor_ = start_;
}

bool WordFile::opens_with_numbers(const TextFile& file) {
  Cursor cursor{.rest = file.text(), .splits_at_commas = true};
  for (int seen = 0; seen <= kMaxTitleLines && cursor.advance(); ++seen) {
    if (is_line_of_numbers(cursor.words)) return true;
  }
  return false;
}

void WordFile::skip_title(Words keywords, std::vector<std::string>& warnings) {
  Cursor cursor{.rest = start_.rest, .splits_at_commas = true};
  for (int seen = 0; seen <= kMaxTitleLines; ++seen) {
    const Cursor above{.rest = cursor.rest, .line = cursor.line};
    if (!cursor.advance()) break;
    if (seen == 0) first_line_ = cursor.line;
    const bool is_data = keywords.empty() ? is_line_of_numbers(cursor.words)
                                          : is_line_of_keywords(cursor.words, keywords);
    if (!is_data) continue;
    if (seen == 0) return;
    start_ = above;
    first_line_ = cursor.line;
    remark_on_title_ = " (what stands above was taken for a title)";
    warnings.push_back(title_warning(file_, cursor.line));
    return;
  }
  remark_on_title_ = " (put # before each line of a long title)";
}

/// The first line may hold one count alone, and the third may already be prose.
void WordFile::find_separator() {
  Cursor cursor = start_;
  bool has_commas = false;
  bool has_cells_between = true;
  for (int seen = 0; seen < 2 && cursor.advance(); ++seen) {
    has_semicolons_ |= cursor.text.find(';') != cursor.text.npos;
    has_commas |= cursor.text.find(',') != cursor.text.npos;
    has_cells_between &= std::ranges::all_of(split(cursor.text, ','), is_one_value);
  }
  start_.splits_at_commas = has_commas && has_cells_between && !has_semicolons_;
}

bool WordFile::next_line() { return cursor_.advance(); }

/// Nothing unless all the records agree. Prose has no say.
std::optional<char> WordFile::find_decimal_mark() const {
  std::optional<char> found;
  for (Cursor cursor = start_; cursor.advance();) {
    const bool opens_with_nodes =
        cursor.words.size() > 2 && to_integer(cursor.words[0]) && to_integer(cursor.words[1]);
    if (!opens_with_nodes && !is_flow(cursor.words)) continue;
    for (const std::string_view word : cursor.words) {
      const std::optional<char> mark = decimal_mark_of(digits_before_unit(word));
      if (mark && found && mark != found) return std::nullopt;
      if (mark) found = mark;
    }
  }
  return found;
}

std::string WordFile::plain(std::string_view what, std::string_view word) {
  const std::string_view digits = digits_before_unit(word);
  // Where a point groups thousands, spreadsheets save with semicolons.
  if (to_integer(digits) || (!has_semicolons_ && to_number(digits))) return std::string(word);
  std::optional<std::string> spelt = spell_if_unambiguous(digits);
  if (!spelt) {
    if (!spell_plainly(digits, '.')) return std::string(word);
    if (!decimal_mark_) decimal_mark_ = find_decimal_mark();
    if (!decimal_mark_) refuse(fmt::format("{} \"{}\" {}", what, word, kAmbiguousMark));
    spelt = spell_plainly(digits, *decimal_mark_);
  }
  return spelt.value_or("") + std::string(word.substr(digits.size()));
}

std::int64_t WordFile::integer(std::string_view what, std::string_view word, std::int64_t least,
                               std::int64_t most) {
  std::optional<std::int64_t> value = to_integer(word);
  if (!value) value = to_integer(plain(what, word));
  if (!value || *value < least || *value > most) {
    refuse(fmt::format("{} \"{}\" is not a whole number from {} to {}", what, word, least, most));
  }
  return *value;
}

double WordFile::number(std::string_view what, std::string_view word, double least, double most) {
  const std::optional<double> value = to_number(plain(what, word));
  if (!value || *value < least || *value > most) {
    refuse(fmt::format("{} \"{}\" is not a number from {} to {}", what, word, least, most));
  }
  return *value;
}

void WordFile::refuse(std::string_view problem) const {
  throw InputError(location(), fmt::format("{}{}", problem,
                                           cursor_.line == first_line_ ? remark_on_title_ : ""));
}

}  // namespace sennit
