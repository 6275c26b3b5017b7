#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "io/value.h"
#include "training/models/families.h"

namespace sennit::training {

/// The names that families give to one setting. The first that a file has wins, and messages use
/// the very first. A dot leads into a nested table.
using Synonyms = std::initializer_list<std::string_view>;

/// The keys of a config.json's language model, over its family's defaults. A key that is null or
/// "auto" counts as missing, but takes no default. It remembers which keys were asked for.
class ConfigKeys {
 public:
  /// `outer` is the whole file, of which a multimodal model's `table` is a part.
  ConfigKeys(const Value& table, const Value& outer, const Family& family);

  [[nodiscard]] const Family& family() const { return family_; }

  /// From now on, a list stands for its entry for this layer, and `per_layer_config` applies.
  /// Before that, a list must hold the same for all layers.
  void select_layer(int layer);

  bool has(Synonyms keys) { return look_up(keys).value != nullptr; }
  /// Keeps keys out of unread().
  void ignore(Synonyms keys) { look_up(keys); }
  int count(Synonyms keys, std::optional<int> fallback = {}, int min = 1, int max = kMaxDimension);
  double number(Synonyms keys, std::optional<double> fallback = {});
  bool flag(Synonyms keys, bool fallback = false);
  /// Returns any value as text in lower case, or "" if there is none.
  std::string word(Synonyms keys);
  /// Returns a list of layers' numbers as a flag for each layer, if the file has it.
  std::optional<std::vector<bool>> layer_set(Synonyms keys, int layers, int first = 0);
  /// Returns the entries of a list or the letters of a text, and 0 for anything else.
  int length(Synonyms keys);
  bool has_list(Synonyms keys);
  /// Returns the keys of the selected layer's entry in a list of tables.
  std::optional<ConfigKeys> table(std::string_view key);

  /// Returns the file's keys that have a value and were never asked for.
  [[nodiscard]] std::vector<const Value::Member*> unread() const;

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  struct Found {
    std::string_view key;
    const Value* value = nullptr;
  };

  const Value* in_file(std::string_view key);
  Found look_up(Synonyms keys);
  /// As look_up(), with a list replaced by its entry.
  Found entry(Synonyms keys);
  [[nodiscard]] int checked_count(const Found& found, int min, int max) const;

  const Value& table_;
  const Value& outer_;
  const Family& family_;
  std::map<std::string_view, Value> defaults_;
  std::map<std::string, const Value*, std::less<>> asked_;
  std::optional<int> layer_;
  std::map<std::int64_t, const Value*> layer_tables_;
};

}  // namespace sennit::training
