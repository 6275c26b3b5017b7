#pragma once

#include <memory>
#include <vector>

#include "sim/result.h"

namespace sennit::sim {

struct Footprint;

/// An operation and, behind it, the chain of those that each let the next begin. Chains share their
/// past, and one that nothing waits on is freed, so what is left at the end is the critical path.
using Trail = std::shared_ptr<Footprint>;

struct Footprint {
  Footprint(const Span& own, Trail cause) : span(own), before(std::move(cause)) {}
  Footprint(const Footprint&) = delete;
  Footprint& operator=(const Footprint&) = delete;
  ~Footprint();

  Span span;  // It ends where the next begins.
  Trail before;
};

/// Oldest first. The parts of one collective call are joined.
std::vector<Span> path_of(const Trail& trail, Duration end);

}  // namespace sennit::sim
