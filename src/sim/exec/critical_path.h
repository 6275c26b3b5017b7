#pragma once

#include <memory>
#include <vector>

#include "sim/result.h"

namespace sennit::sim {

struct CriticalPathNode;

/// A linked list, newest first: an operation, then the one that let it begin, and so on. Lists
/// share their tails, and one that nothing waits on is freed, so memory follows the work under way.
using CriticalPath = std::shared_ptr<CriticalPathNode>;

struct CriticalPathNode {
  CriticalPathNode(const Span& own, CriticalPath cause) : span(own), before(std::move(cause)) {}
  CriticalPathNode(const CriticalPathNode&) = delete;
  CriticalPathNode& operator=(const CriticalPathNode&) = delete;
  ~CriticalPathNode();

  Span span;  // It ends where the next begins.
  CriticalPath before;
};

/// Returns a path that ends in `span`.
CriticalPath extended(CriticalPath before, const Span& span);

/// Oldest first. The parts of one collective call are joined.
std::vector<Span> spans_of(const CriticalPath& critical_path, Duration end);

}  // namespace sennit::sim
