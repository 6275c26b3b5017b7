#pragma once

#include "sim/fold/tie_graph.h"

namespace sennit::sim {

struct Colouring {
  std::vector<Colour> places;
  std::vector<Colour> ties;
};

/// Colour refinement: splits colours until places of one colour are touched alike by ties of each
/// colour, and ties of one colour touch places alike. Things of one colour then fare the same.
void refine(const TieGraph& graph, Colouring& colours);

}  // namespace sennit::sim
