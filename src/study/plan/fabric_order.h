#pragma once

#include <vector>

#include "study/plan/fabric_plan.h"

namespace sennit::study {

struct FabricRun {
  std::size_t fabric = 0;  // An index into FabricPlan::fabrics.
  Condition condition = Condition::kTidy;
};

/// Which designs a search goes on to decide.
enum class FabricDepth : std::uint8_t {
  kLikely,   // Those cheaper than the answer, unless they are much like one that missed.
  kCheaper,  // All that are cheaper than the answer.
  kAll,
};

/// The runs that are worth most now, of which about `width` begin a new design. It is empty once
/// the search is as deep as it is to be.
std::vector<FabricRun> next_fabric_runs(const FabricPlan& plan, int width, FabricDepth depth);

}  // namespace sennit::study
