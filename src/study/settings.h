#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/value.h"

namespace sennit::study {

/// One value under its dotted path, as --set would name it.
struct Setting {
  std::string key;
  std::string text;
};

/// On one line, with no quotes around a lone string.
std::string to_text(const Value& value);

/// Flattens tables and lists of tables. Any other list is one setting.
std::vector<Setting> flatten(const Value& root);

/// Returns the KEY of KEY=VALUE.
std::string_view key_of(std::string_view setting);

}  // namespace sennit::study
