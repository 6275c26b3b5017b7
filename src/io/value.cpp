#include "io/value.h"

#include <algorithm>

#include <fmt/core.h>

namespace sennit {

const Value* Value::find(std::string_view key) const {
  const Table* table = as<Table>();
  if (table == nullptr) return nullptr;
  const auto found = std::ranges::find(*table, key, &Member::key);
  return found == table->end() ? nullptr : &found->value;
}

Value& Value::operator[](std::string_view key) {
  auto& table = std::get<Table>(data);
  const auto found = std::ranges::find(table, key, &Member::key);
  if (found != table.end()) return found->value;
  table.push_back({std::string(key), {Table{}, source, line, column}});
  return table.back().value;
}

std::string Value::brief() const {
  if (const auto* text = as<std::string>()) return fmt::format("\"{}\"", *text);
  if (const auto* whole = as<std::int64_t>()) return fmt::format("{}", *whole);
  if (const auto* number = as<double>()) return fmt::format("{:#}", *number);
  if (const auto* flag = as<bool>()) return *flag ? "true" : "false";
  return as<Array>() != nullptr ? "[...]" : "{...}";
}

}  // namespace sennit
