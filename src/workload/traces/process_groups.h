#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/value.h"
#include "workload/program.h"

namespace sennit::workload::traces {

/// Chakra's process groups by name. Members are in ascending order, and an empty list means all
/// ranks.
using ProcessGroups = std::map<std::string, std::vector<Rank>, std::less<>>;

/// Strips ".0" from a numeric name, since one tool writes group 4 as "4.0".
std::string plain_group_name(std::string_view name);

/// Tells a side file from the capture that a trace was converted from, which may be gigabytes.
bool opens_like_groups(const std::filesystem::path& path);

/// Takes a side file's object of names and ranks, or a metadata node's list of `pg_name` and
/// `ranks`. Throws an InputError that names the JSON's source.
ProcessGroups read_process_groups(const Value& json);

/// The ranks that differ from `rank` only along the involved dimensions. The first varies fastest.
std::vector<Rank> ranks_along(Rank rank, const std::vector<int>& dimensions,
                              const std::vector<bool>& involved);

}  // namespace sennit::workload::traces
