#pragma once

#include <algorithm>

namespace sennit::training {

/// Streaming DiLoCo (arXiv 2501.18512). Each site trains alone, and every `interval()` steps the
/// sites average how one fragment of the weights has changed.
///
/// An exchange runs beside the steps of its window, or ends the only one. It also touches the next
/// step, whose stages start at different times. All other steps are local, and alike. A job starts
/// with one local step and then a window, so a few steps show all that a long run has.
struct Diloco {
  int period = 1;
  int fragments = 1;
  int overlap_steps = 0;
  double element_size = 2;  // The bytes on the wire for each weight.

  [[nodiscard]] int interval() const { return period / fragments; }
  [[nodiscard]] int window() const { return std::max(overlap_steps, 1); }
  [[nodiscard]] int touched() const { return std::min(window() + 1, interval()); }
  /// The local steps before the first window.
  [[nodiscard]] int lead() const { return interval() > window() ? 1 : 0; }
  [[nodiscard]] int min_steps() const { return lead() + touched(); }

  /// Returns how many exchanges a job has. It starts none whose effect it would not see in full.
  [[nodiscard]] int exchanges(int steps) const {
    return steps < min_steps() ? 0 : 1 + (steps - min_steps()) / interval();
  }
  /// Returns the place of a step among those that an exchange touches, or -1 for a local step.
  [[nodiscard]] int place_of(int step, int steps) const {
    if (step < lead() || (step - lead()) / interval() >= exchanges(steps)) return -1;
    const int place = (step - lead()) % interval();
    return place < touched() ? place : -1;
  }
  /// Returns a step's weight in the mean step of a long run. A job's weights sum to 1.
  [[nodiscard]] double weight_of(int step, int steps) const {
    const int not_local = exchanges(steps) * touched();
    const double share = 1.0 * touched() / interval();
    return place_of(step, steps) >= 0 ? share / not_local : (1 - share) / (steps - not_local);
  }
};

}  // namespace sennit::training
