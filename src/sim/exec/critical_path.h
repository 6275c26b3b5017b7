#pragma once

#include <memory>
#include <vector>

#include "sim/result.h"

namespace sennit::sim {

struct CriticalPathNode;

/// An operation and, behind it, the chain of those that each let the next begin. Chains share their
/// past, and one that nothing waits on is freed, so what is left at the end is the critical path.
using CriticalPath = std::shared_ptr<CriticalPathNode>;

struct CriticalPathNode {
  CriticalPathNode(const Span& own, CriticalPath cause) : span(own), before(std::move(cause)) {}
  CriticalPathNode(const CriticalPathNode&) = delete;
  CriticalPathNode& operator=(const CriticalPathNode&) = delete;
  ~CriticalPathNode();

  Span span;  // It ends where the next begins.
  CriticalPath before;
};

/// Oldest first. The parts of one collective call are joined.
std::vector<Span> path_of(const CriticalPath& critical_path, Duration end);

}  // namespace sennit::sim
