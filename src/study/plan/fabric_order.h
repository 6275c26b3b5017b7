#pragma once

#include <vector>

#include "study/plan/fabric_plan.h"

namespace sennit::study {

struct FabricRun {
  std::size_t fabric = 0;  // An index into FabricPlan::fabrics.
  Condition condition = Condition::kTidy;
};

/// The runs that are worth most now, of which about `width` begin a new design. It is empty once
/// every design that is cheaper than the answer is decided, or with `with_dearer` every design.
std::vector<FabricRun> next_fabric_runs(const FabricPlan& plan, int width, bool with_dearer);

}  // namespace sennit::study
