#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "io/value.h"
#include "scenario/json.h"
#include "sim/result.h"
#include "study/bill.h"

// What the writers of JSON share. It is slow to compile, so no other header includes it.
namespace sennit::report {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

using scenario::tree_of;
Json tree_of(const study::Bill& bill);
/// What `sennit run --json` writes.
Json tree_of(const sim::Result& result, const Value& scenario);

/// Both replace bytes that are not UTF-8.
std::string compact(const Json& json);
std::string pretty(const Json& json);

/// As pretty(), with the format and the version in front.
std::string stamped(const Json& body);

}  // namespace sennit::report
