#pragma once

#include "collective/checker.h"
#include "collective/checker/symbols.h"

namespace sennit::collective::checker {

/// An executor of RankPlans whose elements are symbols. It takes a plan whose messages match, and
/// each rank's operands. Sums that are complete are divided, as an average's are.
void run_on_symbols(const Plan& plan, std::span<const Operands> operands, Proof proof);

}  // namespace sennit::collective::checker
