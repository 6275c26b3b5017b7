#pragma once

#include <span>

#include "sim/exec/collective_flow_cache.h"

namespace sennit::sim::flow {

/// Calls `visit` with each flow and its place among its sender's, which are next to each other.
template <class Visit>
void visit_turns(std::span<const Flow> flows, const Visit& visit) {
  int turn = 0;
  for (const Flow* before = nullptr; const Flow& flow : flows) {
    turn = before != nullptr && before->from == flow.from ? turn + 1 : 0;
    before = &flow;
    visit(flow, turn);
  }
}

}  // namespace sennit::sim::flow
