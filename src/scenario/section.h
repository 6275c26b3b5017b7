#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/text_file.h"
#include "io/value.h"
#include "sennit/units.hpp"

namespace sennit::scenario {

/// What reading a scenario turns up along the way.
struct Findings {
  std::vector<std::filesystem::path> inputs;
  std::vector<std::string> warnings;
};

template <class T>
struct Bounds {
  T least;
  T most;
};

using Keys = std::span<const std::string_view>;

/// Reads one table of a scenario. Every value is checked as it is read, and copied to the resolved
/// scenario, as is every default that is used. A key with no fallback is required.
class Section {
 public:
  /// Refuses any key that is not among `keys`.
  Section(const Value& table, std::string path, Keys keys, Value& resolved, Findings& findings);

  [[nodiscard]] bool has(std::string_view key) const { return table_->find(key) != nullptr; }
  [[nodiscard]] bool has_table(std::string_view key) const {
    return has(key) && table_->find(key)->as<Value::Table>() != nullptr;
  }

  /// True if the key is missing or "auto": something else decides it, case by case.
  bool is_auto(std::string_view key) { return says(key, "auto", true); }

  /// Whether the key holds `word` in place of its usual kind of value.
  bool says(std::string_view key, std::string_view word, bool if_missing);

  bool flag(std::string_view key, bool fallback);
  std::int64_t wide_integer(std::string_view key, Bounds<std::int64_t> bounds,
                            std::optional<std::int64_t> fallback = {});
  int integer(std::string_view key, Bounds<int> bounds, std::optional<int> fallback = {});
  double number(std::string_view key, Bounds<double> bounds, std::optional<double> fallback = {});
  std::string text(std::string_view key, std::optional<std::string> fallback = {});
  Bytes size(std::string_view key, Bounds<Bytes> bounds, std::optional<Bytes> fallback = {});
  Bandwidth rate(std::string_view key, std::optional<Bandwidth> fallback = {});
  Duration duration(std::string_view key, Duration least, std::optional<Duration> fallback = {});
  double metres(std::string_view key, double most, std::optional<double> fallback = {});

  /// The table's `name`, which must not be among `taken`, and is added to them.
  std::string unique_name(std::optional<std::string> fallback, std::set<std::string>& taken);

  /// The index of the choice, whatever its letter case.
  std::size_t choice(std::string_view key, Keys choices,
                     std::optional<std::string_view> fallback = {});

  /// One number, or a list of them.
  std::vector<double> numbers(std::string_view key, Bounds<double> bounds,
                              std::optional<double> fallback = {});

  /// The file that a key names, or each of a list.
  TextFile file(std::string_view key);
  std::vector<TextFile> files(std::string_view key);

  /// Where a key leads, for a file that is not text. The caller adds it to the inputs.
  std::filesystem::path location_of(std::string_view key);

  /// A missing table is an empty one, and so is a missing list.
  Section section(std::string_view key, Keys keys);
  std::vector<Section> sections(std::string_view key, Keys keys);

  /// Puts what was worked out in the resolved scenario.
  void resolve(std::string_view key, Value value) { (*resolved_)[key] = std::move(value); }

  /// `problem` continues a sentence that begins with the key and its value.
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const;
  void warn(std::string_view key, std::string_view problem);

  /// Refuses a key that was not read, as one that does not apply in `circumstance`.
  void refuse_unread(std::string_view circumstance) const;

  /// Warns of those of `keys` that are present but were not read.
  void warn_of_unread(Keys keys, std::string_view problem);

  [[nodiscard]] Findings& findings() const { return *findings_; }

 private:
  [[nodiscard]] std::string path_of(std::string_view key) const;
  [[nodiscard]] std::string complaint(std::string_view key, std::string_view problem) const;
  /// Null if the key is missing and `is_optional`.
  const Value* take(std::string_view key, bool is_optional, std::string_view example);
  [[nodiscard]] double checked_number(std::string_view key, const Value& value,
                                      Bounds<double> bounds) const;
  std::filesystem::path locate_file(std::string_view key, const Value& name, Value& resolved) const;
  TextFile read_file(std::string_view key, const Value& name, Value& resolved);

  template <class Quantity>
  Quantity quantity(std::string_view key, Bounds<Quantity> bounds,
                    const std::optional<Quantity>& fallback, Quantity (*parse)(std::string_view),
                    std::string (*print)(Quantity), std::string_view example);

  const Value* table_;
  std::shared_ptr<const Value> stand_in_;  // For a table that is missing.
  std::string path_;
  Value* resolved_;
  Findings* findings_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace sennit::scenario
