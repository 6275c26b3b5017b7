#pragma once

#include <span>

#include "io/csv.h"

namespace sennit {

inline constexpr int kMaxTitleLines = 8;

/// Says that what stands above `line` was skipped.
std::string title_warning(const TextFile& file, int line);

/// Lines of words, as htsim and ns-3 write them and as spreadsheets save them again. Every mistake
/// is an InputError with its line, in which `what` names the word.
class WordFile {
 public:
  using Words = std::span<const std::string_view>;

  /// The data begin at the first line that one of `keywords` opens or, without any, that numbers
  /// open. `file` and `warnings` outlive this.
  WordFile(const TextFile& file, Words keywords, std::vector<std::string>& warnings);

  /// Whether the data are bare numbers, as ns-3's are and htsim's are not.
  static bool opens_with_numbers(const TextFile& file);

  /// Moves to the next line that has words. Returns false at the end of the file.
  bool next_line();
  /// Moves to record `index` of the `count` that the file declares, past labels above the first.
  void next_record(std::int64_t index, std::int64_t count);
  /// Only the declared records are read, since ns-3's files end in prose or in spare records.
  void warn_of_more_records(std::string_view noun, std::int64_t count);

  [[nodiscard]] const std::vector<std::string_view>& words() const { return words_; }
  /// The line's cells between commas or semicolons, the empty ones included.
  [[nodiscard]] std::size_t cells() const;
  [[nodiscard]] Location location() const { return file_.location(row_.line); }

  /// Gives `parse` the word as C++ reads numbers.
  template <class Parse>
  auto value(std::string_view what, std::string_view word, Parse parse) try {
    return parse(plain(word));
  } catch (const InputError& error) {
    refuse(std::string(what) + " \"" + std::string(word) + "\" " + error.what());
  }
  std::int64_t integer(std::string_view what, std::string_view word, std::int64_t min,
                       std::int64_t max);
  double number(std::string_view what, std::string_view word, double min, double max);

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  std::string plain(std::string_view word);

  const TextFile& file_;
  std::vector<std::string>& warnings_;
  std::string_view remark_;  // On the title, for a mistake in the first line that is read.
  CsvReader::Dialect dialect_;
  CsvReader reader_;
  CsvReader::Row row_;
  std::vector<std::string_view> words_;
};

}  // namespace sennit
