#pragma once

#include <gtest/gtest.h>

#include "collective/names.h"
#include "collective/plan.h"
#include "collective/tuner.h"

namespace sennit::test {

inline const collective::Algorithm* algorithm(std::string_view name) {
  return &collective::Tuner(collective::built_in_algorithms()).at(name);
}

/// Visits every operation of every algorithm that is built in.
template <class Visit>
void for_each_algorithm(Visit visit) {
  for (const auto* each : collective::built_in_algorithms().all<collective::Algorithm>()) {
    for (const collective::Operation operation : collective::kOperations) {
      if (!supports(operation, *each)) continue;
      SCOPED_TRACE(::testing::Message() << name(operation) << " by " << each->name);
      visit(operation, each);
    }
  }
}

}  // namespace sennit::test
