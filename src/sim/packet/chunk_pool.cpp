#include "sim/packet/chunk_pool.h"

#include <cstdlib>

#include <sys/mman.h>

namespace sennit::sim::packet {
namespace {

constexpr std::size_t kHugePage = 2_MiB;
constexpr std::size_t kSlab = 16 * kHugePage;

}  // namespace

void ChunkPool::lend(std::vector<Chunk*>& to) {
  const std::scoped_lock lock(mutex_);
  if (free_.size() < kBatch) {
    void* slab = slabs_.emplace_back(std::aligned_alloc(kHugePage, kSlab), std::free).get();
    if (slab == nullptr) throw std::bad_alloc();
    // A failure here is harmless. Huge pages spare a large run most of its page faults and TLB
    // misses.
    madvise(slab, kSlab, MADV_HUGEPAGE);
    for (std::size_t index = kSlab / sizeof(Chunk); index-- > 0;) {
      free_.push_back(static_cast<Chunk*>(slab) + index);
    }
  }
  to.insert(to.end(), free_.end() - kBatch, free_.end());
  free_.resize(free_.size() - kBatch);
}

void ChunkPool::take_back_oldest(std::vector<Chunk*>& from) {
  const std::scoped_lock lock(mutex_);
  free_.insert(free_.end(), from.begin(), from.begin() + kBatch);
  from.erase(from.begin(), from.begin() + kBatch);
}

}  // namespace sennit::sim::packet
