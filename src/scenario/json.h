#pragma once

#include <nlohmann/json_fwd.hpp>

#include "io/text_file.h"
#include "io/value.h"

namespace sennit::scenario {

/// Throws an InputError with the line and column of a mistake. Values know their file, but no line.
Value parse_json(const TextFile& file);

/// As opposed to TOML.
bool opens_like_json(const TextFile& file);

/// A scenario, or the one inside a result. As in TOML, no key is null or given twice. Its paths
/// lead from `folder`.
Value parse_json_scenario(const TextFile& file, const std::filesystem::path& folder);

nlohmann::ordered_json tree_of(const Value& value);

/// On one line of ASCII, with a table's members in their order. A sweep stores each point under a
/// hash of this text, so any change to it makes stored sweeps run again.
std::string print_json(const Value& value);

}  // namespace sennit::scenario
