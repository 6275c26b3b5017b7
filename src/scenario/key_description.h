#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/value.h"
#include "sennit/plugin/registry.hpp"

namespace sennit::scenario {

/// A key's type, with its bounds and default as a scenario would write them.
struct KeyDescription {
  enum class Form : std::uint8_t { kFlag, kInteger, kNumber, kQuantity, kText, kChoice, kTable };

  Form form;
  std::string_view noun;  // Such as "size".
  std::optional<Value> min;
  std::optional<Value> max;
  std::optional<Value> fallback;
  std::vector<std::string_view> choices;
};

KeyDescription describe(const Key& key, const Registry& registry);

/// Returns "both", or the one engine that honours the key.
std::string_view name(Key::Engines engines);

}  // namespace sennit::scenario
