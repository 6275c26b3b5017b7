#pragma once

#include <optional>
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

/// The number of the job that --job names, or else of the first training job, or else 0. `scenario`
/// has a list of jobs, and need not be resolved.
int find_job(const Value& scenario, const std::optional<std::string>& wanted);

}  // namespace sennit::study
