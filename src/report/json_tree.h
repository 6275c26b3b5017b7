#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "io/value.h"

// What the writers of JSON share. Slow to compile, so for them alone.
namespace sennit::report {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json tree_of(const Value& value);

/// With the format and the version in front.
std::string stamped(const Json& body);

}  // namespace sennit::report
