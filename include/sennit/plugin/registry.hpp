#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sennit/plugin/keys.hpp"

namespace sennit {

/// The components that a scenario can name. A component is a constant with static storage, of a
/// type that has `kKind` (such as "controller"), `name`, `help` and `keys`.
class Registry {
 public:
  struct Entry {
    std::string_view kind;
    std::string_view name;
    std::string_view help;
    Keys keys;
    const void* component;
  };

  /// Throws std::invalid_argument if the name is taken.
  template <class Component>
  void add(const Component& component) {
    if (find<Component>(component.name) != nullptr) {
      throw std::invalid_argument("there is already a " + std::string(Component::kKind) +
                                  " named \"" + std::string(component.name) + '"');
    }
    entries_.push_back(
        {Component::kKind, component.name, component.help, component.keys, &component});
  }

  template <class Component>
  void add(const Component&&) = delete;  // The registry keeps only a pointer.

  /// Null if there is none.
  template <class Component>
  [[nodiscard]] const Component* find(std::string_view name) const {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.kind == Component::kKind && entry.name == name;
    });
    return found == entries_.end() ? nullptr : static_cast<const Component*>(found->component);
  }

  /// In the order in which they were added.
  template <class Component>
  [[nodiscard]] std::vector<const Component*> all() const {
    std::vector<const Component*> components;
    for (const Entry& entry : entries_) {
      if (entry.kind != Component::kKind) continue;
      components.push_back(static_cast<const Component*>(entry.component));
    }
    return components;
  }

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

}  // namespace sennit
