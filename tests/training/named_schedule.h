#pragma once

#include "core/built_in.h"
#include "support/settings.h"
#include "training/schedule.h"

namespace sennit::training {

inline std::vector<const ScheduleType*> built_in_schedules() {
  Registry registry;
  add_built_in(registry);
  return registry.all<ScheduleType>();
}

inline SchedulePointer schedule_named(std::string_view name) {
  const std::vector<const ScheduleType*> kinds = built_in_schedules();
  const ScheduleType& kind = **std::ranges::find(kinds, name, &ScheduleType::name);
  return kind.read(test::DefaultSettings(kind.keys).settings());
}

}  // namespace sennit::training
