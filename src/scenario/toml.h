#pragma once

#include <optional>

#include "io/value.h"

namespace sennit::scenario {

inline constexpr int kMaxPartsOfKey = 16;

/// Throws an InputError with the line and column of a mistake.
Value parse_toml(std::string_view text, const std::shared_ptr<const Value::Source>& source);

/// One value, as on a command line. Whatever is not TOML is a string, unless it opens like a table
/// or a list.
Value parse_toml_value(std::string_view text, const std::shared_ptr<const Value::Source>& source);

}  // namespace sennit::scenario
