#pragma once

#include <vector>

#include "study/plan/fabric_plan.h"

namespace sennit::study {

struct FabricRun {
  std::size_t fabric = 0;  // An index into FabricPlan::fabrics.
  Condition condition = Condition::kTidy;
};

/// The runs that are worth most now, of which about `width` begin a new design. Long shots are
/// designs that cost no less than the answer so far, or that are much like one that missed and have
/// no more bandwidth. With them, this is empty only once every design is decided.
std::vector<FabricRun> next_fabric_runs(const FabricPlan& plan, int width, bool with_long_shots);

}  // namespace sennit::study
