#include "comm/shm/heap.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysinfo.h>

#include "comm/failure.h"
#include "core/error.h"

namespace sennit::comm::shm {

Heap::~Heap() {
  for (const auto& [address, block] : own_) release(block);
}

void* Heap::allocate(std::size_t size) {
  if (size == 0) return nullptr;
  // The kernel would try to supply any size, and kill a process when it could not.
  struct sysinfo machine {};
  sysinfo(&machine);
  if (size / machine.mem_unit > machine.totalram) {
    throw InputError(fmt::format("cannot allocate {} bytes: this machine has less memory", size));
  }
  const std::size_t length = whole_pages(size);
  const std::uint64_t start =
      Segment::fixed_size(segment_.ranks()) + segment_.header().heap_used.fetch_add(length);
  while (fallocate(segment_.file(), 0, static_cast<off_t>(start), static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) fail_system_call(fmt::format("allocate {} bytes of shared memory", size));
  }
  auto mapping = std::make_unique<Mapping>(segment_.file(), start, size, true);
  std::byte* memory = mapping->data();
  const std::lock_guard lock(mutex_);
  own_.emplace(memory, Block{start, std::move(mapping)});
  return memory;
}

void Heap::free(void* memory) {
  if (memory == nullptr) return;
  const std::lock_guard lock(mutex_);
  const auto found = own_.find(static_cast<std::byte*>(memory));
  if (found == own_.end()) throw InputError("that memory was not allocated by this communicator");
  release(found->second);
  own_.erase(found);
}

void Heap::release(const Block& block) {
  fallocate(segment_.file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(block.start),
            static_cast<off_t>(whole_pages(block.mapping->size())));
}

std::optional<Loan> Heap::lend(const std::byte* data, std::size_t size) {
  const std::lock_guard lock(mutex_);
  const auto after = own_.upper_bound(data);
  if (after == own_.begin()) return std::nullopt;
  const auto& [address, block] = *std::prev(after);
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(address);
  if (offset + size > block.mapping->size()) return std::nullopt;
  return Loan{block.start, block.mapping->size(), offset};
}

const std::byte* Heap::borrow(const Loan& loan) {
  const auto found = borrowed_.try_emplace(loan.block_start, segment_.file(), loan.block_start,
                                           loan.block_size, false);
  return found.first->second.data() + loan.offset;
}

void Heap::forget_old_loans() {
  constexpr std::size_t kMaxMappings = 4096;
  if (borrowed_.size() > kMaxMappings) borrowed_.clear();
}

}  // namespace sennit::comm::shm
