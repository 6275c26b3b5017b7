#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.h"

namespace sennit {

/// A tree of settings that remembers where each came from. It keeps the parsers' heavy headers out
/// of the code that checks settings.
struct Value {
  struct Member;
  using Array = std::vector<Value>;
  using Table = std::list<Member>;  // In the order written, and stable in memory as it grows.

  struct Source {
    std::string name;
    std::vector<std::filesystem::path> folders;  // Where relative paths are looked for, in order.
  };

  std::variant<Table, Array, bool, std::int64_t, double, std::string> data;
  std::shared_ptr<const Source> source;
  int line = 0;
  int column = 0;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&data);
  }
  template <class T>
  [[nodiscard]] T* as() {
    return std::get_if<T>(&data);
  }

  /// Null if this is no table, or lacks the key.
  [[nodiscard]] const Value* find(std::string_view key) const;

  /// A table's member, added as an empty table if it is missing.
  Value& operator[](std::string_view key);

  [[nodiscard]] Location location() const { return {source ? source->name : "", line, column}; }

  /// For messages: a scalar as it was written, and the others in outline.
  [[nodiscard]] std::string brief() const;
};

struct Value::Member {
  std::string key;
  Value value;
};

}  // namespace sennit
