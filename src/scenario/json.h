#pragma once

#include "core/text_file.h"
#include "core/value.h"

namespace sennit::scenario {

/// Throws an InputError with the line and column of a mistake. Values know their file, but no line.
Value parse_json(const TextFile& file);

/// For a file whose values may name other files.
Value parse_json_from(const TextFile& file, const std::shared_ptr<const Value::Source>& source);

/// On one line of ASCII, with a table's members in their order.
std::string print_json(const Value& value);

}  // namespace sennit::scenario
