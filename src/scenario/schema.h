#pragma once

#include <string>

#include "sennit/plugin/registry.hpp"

// The tables of keys, for editors and for people.
namespace sennit::scenario {

/// JSON Schema, draft 7, which editors of TOML also read. It requires no key, since any may come
/// from an include.
std::string json_schema(const Registry& registry);

/// The manual's reference, docs/keys.md.
std::string markdown_reference(const Registry& registry);

}  // namespace sennit::scenario
