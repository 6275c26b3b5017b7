#pragma once

#include "optical/layout.h"

// Ways to turn a matrix into matchings that together serve it.
namespace sennit::optical {

enum class Reuse {
  /// As published: entries that have a matching compete for more with what is left of them.
  kAllowed,
  /// Each entry is in one matching only. This groups entries of similar size, and suits
  /// heavy-tailed demand.
  kNever,
};

/// SPECTRA's DECOMPOSE and REFINE: as many matchings as the matrix's degree.
Matchings decompose_by_degree(const Matrix& matrix, Reuse reuse = Reuse::kAllowed);

/// ECLIPSE: greedily takes the matching and duration that serve the most demand for each unit of
/// time, counting the delay.
Matchings decompose_greedily(const Matrix& matrix, double delay);

/// The Birkhoff-von Neumann decomposition. It has the least total duration, but up to about one
/// matching for each entry.
Matchings decompose_exactly(const Matrix& matrix);

}  // namespace sennit::optical
