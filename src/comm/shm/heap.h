#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "comm/shm/segment.h"

namespace sennit::comm::shm {

/// Where in the segment's file a peer can read some bytes.
struct Loan {
  std::uint64_t block_start;
  std::uint64_t block_size;
  std::uint64_t offset;
};

/// Memory that peers read in place. Each block is a stretch of the segment's file that is never
/// used twice, so a peer's mapping of it can be out of date but never wrong.
class Heap {
 public:
  explicit Heap(Segment& segment) : segment_(segment) {}
  ~Heap();

  void* allocate(std::size_t size);
  void free(void* memory);

  /// Returns nothing unless the bytes lie within one of this rank's blocks.
  [[nodiscard]] std::optional<Loan> lend(const std::byte* data, std::size_t size);

  /// Maps a peer's block. The address holds until forget_old_loans().
  const std::byte* borrow(const Loan& loan);
  void forget_old_loans();

 private:
  struct Block {
    std::uint64_t start;
    std::unique_ptr<Mapping> mapping;
  };

  void release(const Block& block);

  Segment& segment_;
  /// The caller may allocate while a request runs.
  std::mutex mutex_;
  std::map<const std::byte*, Block> own_;
  std::map<std::uint64_t, Mapping> borrowed_;
};

}  // namespace sennit::comm::shm
