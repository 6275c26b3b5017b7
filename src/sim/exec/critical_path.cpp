#include "sim/exec/critical_path.h"

#include <algorithm>
#include <utility>

namespace sennit::sim {
namespace {

bool are_parts_of_one(const Span& one, const Span& other) {
  return one.is_part && other.is_part && one.label == other.label && one.number == other.number;
}

}  // namespace

/// Frees a chain in a loop, since it may be longer than the stack is deep.
CriticalPathNode::~CriticalPathNode() {
  while (before.use_count() == 1) before = CriticalPath(before->before);
}

std::vector<Span> spans_of(const CriticalPath& critical_path, Duration end) {
  std::vector<Span> path;
  for (const CriticalPathNode* step = critical_path.get(); step != nullptr;
       step = step->before.get()) {
    Span span = step->span;
    span.end = std::exchange(end, span.start);
    if (path.empty() || !are_parts_of_one(span, path.back())) {
      path.push_back(span);
      continue;
    }
    Span& later = path.back();
    if (!later.bottleneck) later.bottleneck = span.bottleneck;
    later.start = span.start;
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace sennit::sim
