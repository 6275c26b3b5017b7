#pragma once

#include <cstdint>
#include <memory>

namespace sennit {

/// A growable ring buffer: a first-in, first-out queue with random access. Unlike std::deque it
/// allocates nothing while empty, which matters when a million connections each have several.
template <class T>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  T& operator[](std::int64_t index) { return items_[slot(index)]; }
  const T& operator[](std::int64_t index) const { return items_[slot(index)]; }
  T& front() { return items_[head_]; }
  [[nodiscard]] const T& front() const { return items_[head_]; }

  /// Returns the address of the front slot, even if the ring is empty. It is null before the first
  /// push.
  [[nodiscard]] const T* storage() const { return items_.get() + head_; }

  void push_back(const T& item) {
    if (size_ == capacity_) grow(capacity_ == 0 ? 1 : capacity_ * 2);
    items_[slot(size_++)] = item;
  }

  void pop_front(std::int64_t count = 1) {
    head_ = slot(count);
    size_ -= static_cast<std::uint32_t>(count);
  }

  void reserve(std::int64_t count) {
    std::uint32_t capacity = capacity_ == 0 ? 1 : capacity_;
    while (capacity < count) capacity *= 2;
    if (capacity != capacity_) grow(capacity);
  }

  /// Empties the ring and frees its memory.
  void release() { *this = Ring(); }

 private:
  [[nodiscard]] std::uint32_t slot(std::int64_t index) const {
    return (head_ + static_cast<std::uint32_t>(index)) & (capacity_ - 1);
  }

  [[gnu::noinline]] void grow(std::uint32_t capacity) {
    auto items = std::make_unique_for_overwrite<T[]>(capacity);
    for (std::uint32_t i = 0; i < size_; ++i) items[i] = (*this)[i];
    items_ = std::move(items);
    capacity_ = capacity;
    head_ = 0;
  }

  std::unique_ptr<T[]> items_;
  std::uint32_t capacity_ = 0;  // A power of two.
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace sennit
