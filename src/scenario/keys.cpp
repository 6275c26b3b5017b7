#include "scenario/keys.h"

#include <cmath>
#include <set>

#include <fmt/core.h>

namespace sennit::scenario {

std::string exact_metres(double metres) {
  return std::fmod(metres, 1000) == 0 ? fmt::format("{}km", metres / 1000)
                                      : fmt::format("{}m", metres);
}

std::vector<OfferedKey> offered_keys(Keys keys, const Registry& registry) {
  std::vector<OfferedKey> offered;
  for (const Key& key : keys) offered.push_back({&key});
  std::set<std::string_view> kinds;
  // The list grows under this loop, since a transport names a controller in its turn.
  for (std::size_t index = 0; index < offered.size(); ++index) {
    const Key& chooser = *offered[index].key;
    const auto* component = std::get_if<Key::Component>(&chooser.type);
    if (component == nullptr || !kinds.insert(component->kind).second) continue;
    for (const Registry::Entry& entry : registry.entries()) {
      if (entry.kind != component->kind) continue;
      for (const Key& key : entry.keys) offered.push_back({&key, &entry});
    }
  }
  return offered;
}

std::vector<std::string_view> component_names(std::string_view kind, const Registry& registry) {
  std::vector<std::string_view> names;
  for (const Registry::Entry& entry : registry.entries()) {
    if (entry.kind == kind) names.push_back(entry.name);
  }
  return names;
}

}  // namespace sennit::scenario
