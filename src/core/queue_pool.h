#pragma once

#include <cstdint>
#include <vector>

namespace sennit {

/// Storage shared by many first-in, first-out queues, so that an idle queue costs eight bytes and
/// a busy one reuses memory that is still in cache.
template <class T>
class QueuePool {
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

 public:
  class Queue {
   public:
    [[nodiscard]] bool empty() const { return head_ == kNone; }

   private:
    friend QueuePool;
    std::uint32_t head_ = kNone;
    std::uint32_t tail_ = kNone;
  };

  /// References stay valid until the next push to any queue.
  T& front(Queue queue) { return slots_[queue.head_].item; }
  T& back(Queue queue) { return slots_[queue.tail_].item; }

  void push(Queue& queue, const T& item) {
    std::uint32_t index = free_;
    if (index == kNone) {
      index = static_cast<std::uint32_t>(slots_.size());
      slots_.push_back({item, kNone});
    } else {
      free_ = slots_[index].next;
      slots_[index] = {item, kNone};
    }
    (queue.empty() ? queue.head_ : slots_[queue.tail_].next) = index;
    queue.tail_ = index;
  }

  void pop(Queue& queue) {
    const std::uint32_t index = queue.head_;
    queue.head_ = slots_[index].next;
    slots_[index].next = free_;
    free_ = index;
  }

  template <class Visit>
  void for_each(Queue queue, Visit visit) const {
    for (std::uint32_t at = queue.head_; at != kNone; at = slots_[at].next) visit(slots_[at].item);
  }

 private:
  struct Slot {
    T item;
    std::uint32_t next;
  };

  std::vector<Slot> slots_;
  std::uint32_t free_ = kNone;
};

}  // namespace sennit
