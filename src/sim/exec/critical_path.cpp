#include "sim/exec/critical_path.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace sennit::sim {
namespace {

bool are_parts_of_one(const Span& one, const Span& other) {
  return one.is_part && other.is_part && one.label == other.label && one.number == other.number;
}

/// A step makes and frees tens of millions of nodes, in long runs. malloc merges each run and cuts
/// it up again, which took a sixth of the step's time, so a thread keeps some freed nodes as they
/// are.
template <class T>
class Recycler {
 public:
  using value_type = T;

  Recycler() = default;
  template <class Other>
  explicit Recycler(const Recycler<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    CHECK(count == 1);
    std::vector<Block>& spare = spare_blocks();
    if (spare.empty()) return static_cast<T*>(::operator new(sizeof(T)));
    void* block = spare.back().release();
    spare.pop_back();
    return static_cast<T*>(block);
  }

  void deallocate(T* memory, std::size_t /*count*/) {
    Block block(memory);
    if (spare_blocks().size() < kMaxSpare) spare_blocks().push_back(std::move(block));
  }

  bool operator==(const Recycler&) const = default;

 private:
  struct Free {
    void operator()(void* block) const { ::operator delete(block); }
  };
  using Block = std::unique_ptr<void, Free>;

  static constexpr std::size_t kMaxSpare = 1 << 18;

  static std::vector<Block>& spare_blocks() {
    thread_local std::vector<Block> blocks;
    return blocks;
  }
};

}  // namespace

CriticalPath extended(CriticalPath before, const Span& span) {
  return std::allocate_shared<CriticalPathNode>(Recycler<CriticalPathNode>(), span,
                                                std::move(before));
}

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
