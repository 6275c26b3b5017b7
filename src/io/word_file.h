#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/text_file.h"

namespace sennit {

inline constexpr int kMaxTitleLines = 8;

/// Says that what stands above `line` was skipped.
std::string title_warning(const TextFile& file, int line);

/// Lines of words, as htsim and ns-3 write them and as people and spreadsheets save them again:
/// under a title, between semicolons or commas, quoted, and with decimal commas. '#' starts a
/// comment. Every mistake is an InputError with its line.
class WordFile {
 public:
  /// The data begin at the first line that one of `keywords` opens, or with none, that numbers do.
  /// `file` outlives this.
  WordFile(const TextFile& file, std::span<const std::string_view> keywords,
           std::vector<std::string>& warnings);

  /// Whether the data are bare numbers, as ns-3's are and htsim's are not.
  static bool opens_with_numbers(const TextFile& file);

  /// Moves to the next line that has words. False at the end of the file.
  bool next_line();

  [[nodiscard]] const std::vector<std::string_view>& words() const { return cursor_.words; }
  /// Of a line that a spreadsheet saved, with the empty ones. Otherwise 1.
  [[nodiscard]] int cells() const { return cursor_.cells; }
  [[nodiscard]] Location location() const { return file_.location(cursor_.line); }

  /// A number, and any unit after it, as C++ reads it: "1,5us" is "1.5us". Other words stay as they
  /// are. Refuses "1,000" unless the file shows what it means. `what` names the word in messages.
  [[nodiscard]] std::string plain(std::string_view what, std::string_view word);
  [[nodiscard]] std::int64_t integer(std::string_view what, std::string_view word,
                                     std::int64_t least, std::int64_t most);
  [[nodiscard]] double number(std::string_view what, std::string_view word, double least,
                              double most);

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  struct Cursor {
    std::string_view rest;
    bool splits_at_commas = false;
    int line = 0;
    int cells = 0;
    std::string_view text;
    std::vector<std::string_view> words;

    bool advance();
  };

  void skip_title(std::span<const std::string_view> keywords, std::vector<std::string>& warnings);
  void find_separator();
  [[nodiscard]] std::optional<char> find_decimal_mark() const;

  const TextFile& file_;
  Cursor start_;
  Cursor cursor_;
  int first_line_ = 0;
  std::string_view remark_on_title_;  // For a mistake in the first line that is read.
  bool has_semicolons_ = false;
  std::optional<char> decimal_mark_;  // Sought when a number first needs it.
};

}  // namespace sennit
