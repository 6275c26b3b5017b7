#pragma once

#include "sim/simulation.h"

namespace sennit::sim {

/// About how many bytes a job adds to a run, from its description alone.
struct MemoryEstimate {
  double of_ranks = 0;
  double of_pairs = 0;  // Where every rank of a group talks to every other.

  [[nodiscard]] double total() const { return of_ranks + of_pairs; }
};

MemoryEstimate estimate_memory(const Simulation& simulation, const Job& job);

/// Estimates the memory that all the simulation's jobs need.
double estimate_memory(const Simulation& simulation);

}  // namespace sennit::sim
