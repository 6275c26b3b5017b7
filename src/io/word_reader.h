#pragma once

#include <string>
#include <vector>

#include "io/word_file.h"

namespace sennit {

/// Reads a WordFile that is a run of numbers, as C++ programs write for `>>`: a count, and then
/// that many records, a line each.
class WordReader {
 public:
  /// `file` and `warnings` outlive the reader.
  WordReader(const TextFile& file, std::vector<std::string>& warnings)
      : file_(file, {}, warnings), warnings_(warnings) {}

  /// Moves on to the next line if this one is used up. Zero at the end of the file.
  std::size_t left_on_line();

  /// Of the record that comes next, which may have `most`. A cell such as "2 500" is one word.
  std::size_t words_in_record(std::size_t most);

  /// Counts the empty ones, where a spreadsheet saved the line.
  [[nodiscard]] int cells_on_line() const { return file_.cells(); }

  /// `what` names the word in messages.
  std::string_view next(std::string_view what);
  std::int64_t integer(std::string_view what, std::int64_t least, std::int64_t most) {
    return file_.integer(what, next(what), least, most);
  }
  double number(std::string_view what, double least, double most) {
    return file_.number(what, next(what), least, most);
  }

  template <class Quantity>
  Quantity quantity(std::string_view what, Quantity (*parse)(std::string_view)) {
    const std::string_view word = next(what);
    const std::string plain = file_.plain(what, word);
    try {
      return parse(plain);
    } catch (const InputError& error) {
      refuse(std::string(what) + " \"" + std::string(word) + "\" " + error.what());
    }
  }

  /// Passes a line that labels the columns, if one comes next.
  void skip_labels();

  /// Requires a whole line of `words` words, for record `index` of `count`. A number and its unit
  /// count as one.
  void begin_record(std::size_t words, std::string_view form, std::int64_t index,
                    std::int64_t count);

  /// Only the declared count is read, since files end in prose or spare records. The second may be
  /// a slip.
  void warn_of_more_records(std::string_view noun, std::int64_t count);

  [[noreturn]] void refuse(std::string_view problem) const { file_.refuse(problem); }

 private:
  WordFile file_;
  std::vector<std::string>& warnings_;
  std::vector<std::string_view> words_;
  std::size_t next_word_ = 0;
  bool has_warned_of_cells_ = false;
};

}  // namespace sennit
