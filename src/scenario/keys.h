#pragma once

#include <array>
#include <string_view>
#include <tuple>
#include <vector>

#include "sennit/plugin/registry.hpp"

// Helpers for tables of keys.
namespace sennit::scenario {

/// The bounds of every rate.
inline constexpr Bandwidth kMinRate = 1_Mbps;
inline constexpr Bandwidth kMaxRate = 100'000_Gbps;

/// Formats a length without rounding, as exact_bytes() does a size: "100km".
std::string exact_metres(double metres);

/// A key that a table may hold.
struct OfferedKey {
  const Key* key;
  /// The component that adds the key, or null if it is the table's own.
  const Registry::Entry* component = nullptr;
};

/// A table's own keys, and then those of each component that one of them can name.
std::vector<OfferedKey> offered_keys(Keys keys, const Registry& registry);

std::vector<std::string_view> component_names(std::string_view kind, const Registry& registry);

/// Joins two tables of keys, so that several components can share one of them.
template <std::size_t First, std::size_t Second>
constexpr std::array<Key, First + Second> concat(const std::array<Key, First>& first,
                                                 const std::array<Key, Second>& second) {
  return std::apply([](const auto&... keys) { return std::array{keys...}; },
                    std::tuple_cat(first, second));
}

template <std::size_t Count>
constexpr std::array<std::string_view, Count> words(const std::string_view (&list)[Count]) {
  return std::to_array(list);
}

/// The names of some presets, for a Key::Choice.
template <class Preset, class Name>
std::vector<std::string_view> names_of(std::span<const Preset> presets, Name Preset::*name) {
  std::vector<std::string_view> names;
  names.reserve(presets.size());
  for (const Preset& preset : presets) names.emplace_back(preset.*name);
  return names;
}

}  // namespace sennit::scenario
