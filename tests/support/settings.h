#pragma once

#include "scenario/section.h"

namespace sennit::test {

/// An empty table, from which a component reads its defaults.
class DefaultSettings {
 public:
  explicit DefaultSettings(Keys keys)
      : section_(table_, "", keys, registry_, resolved_, findings_) {}

  Settings& settings() { return section_; }

 private:
  Value table_;
  Registry registry_;
  Value resolved_;
  scenario::Findings findings_;
  scenario::Section section_;
};

}  // namespace sennit::test
