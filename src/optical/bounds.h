#pragma once

#include "optical/layout.h"

namespace sennit::optical {

/// No schedule's makespan is below any of these. docs/optical.md gives the arguments.
struct LowerBounds {
  /// Theorem 1 of the SPECTRA paper: the switches share a line's total time and one delay for each
  /// of its entries.
  double work = 0;
  /// Theorem 2 of that paper, for lines with as many entries as there are switches.
  double one_each = 0;
  /// An entry longer than the makespan allows comes in pieces, and each pays a delay.
  double pieces = 0;
  /// With few slots, most entries have one to themselves, which must be as long as they are.
  double envelope = 0;

  [[nodiscard]] double largest() const;
};

LowerBounds lower_bounds(const Matrix& matrix, Switches switches);

}  // namespace sennit::optical
