#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/prefetch.h"

namespace sennit {

/// A pool of numbered slots with a free list. A slot that is reused still holds its old value.
template <class T>
class Pool {
 public:
  /// Returns a free slot's number. It invalidates references to other slots if the pool must grow.
  std::uint32_t take() {
    if (free_.empty()) {
      items_.emplace_back();
      return size() - 1;
    }
    const std::uint32_t number = free_.back();
    free_.pop_back();
    return number;
  }

  void give_back(std::uint32_t number) { free_.push_back(number); }

  /// Prefetches the first few slots, for a small pool that is about to be used.
  void fetch() const {
    prefetch(items_.data(), std::min<std::size_t>(items_.size(), 4) * sizeof(T));
    prefetch(free_.data());
  }

  T& operator[](std::uint32_t number) { return items_[number]; }
  const T& operator[](std::uint32_t number) const { return items_[number]; }

  /// Counts the free slots too.
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(items_.size()); }
  [[nodiscard]] bool all_free() const { return free_.size() == items_.size(); }

 private:
  std::vector<T> items_;
  std::vector<std::uint32_t> free_;
};

}  // namespace sennit
