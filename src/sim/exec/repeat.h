#pragma once

#include <span>
#include <vector>

#include "sim/result.h"

namespace sennit::sim {

/// Steps that were not simulated, since they repeat the one before. Every rank pauses for them in
/// the operation that ends that step.
struct Repeat {
  Instant at;  // When the first rank began that operation.
  Duration period{};
  int count = 0;

  [[nodiscard]] Duration pause() const { return period * count; }
};

/// Fills each pause with copies of the step before it. The spans come out in the order of their
/// starts.
void fill_pauses(std::span<const Repeat> repeats, std::vector<Span>& spans);

/// The same for a critical path, on which each span ends where the next begins.
void fill_pauses_on_path(std::span<const Repeat> repeats, std::vector<Span>& path);

}  // namespace sennit::sim
