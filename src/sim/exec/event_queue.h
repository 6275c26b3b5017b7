#pragma once

#include <array>
#include <queue>
#include <tuple>
#include <vector>

#include "core/random.h"
#include "sennit/units.hpp"

namespace sennit::sim {

/// Events by time, and in the order that they were added where times are equal. The ranks of a job
/// act in step, so most share their time with many others, and those share one place in the heap.
template <class Event>
class EventQueue {
 public:
  [[nodiscard]] Instant next() const { return heap_.empty() ? kNever : heap_.top().at; }

  void push(Instant at, Event event) {
    Place& recent = recent_[mix(at.time_since_epoch().count()) % recent_.size()];
    if (recent.serial == 0 || recent.at != at) {
      if (free_batches_.empty()) {
        free_batches_.push_back(batches_.size());
        batches_.emplace_back();
      }
      recent = {at, ++serial_, free_batches_.back()};
      free_batches_.pop_back();
      heap_.push(recent);
    }
    batches_[recent.batch].push_back(std::move(event));
  }

  /// Replaces the contents of `events` with some of those at next().
  void pop(std::vector<Event>& events) {
    const Place first = heap_.top();
    heap_.pop();
    Place& recent = recent_[mix(first.at.time_since_epoch().count()) % recent_.size()];
    if (recent.serial == first.serial) recent.serial = 0;
    events.clear();
    // Otherwise every batch would come to hold as much memory as the largest.
    if (events.capacity() > kLargestKept) events.shrink_to_fit();
    events.swap(batches_[first.batch]);
    free_batches_.push_back(first.batch);
  }

 private:
  static constexpr std::size_t kLargestKept = 16;

  struct Place {
    Instant at;
    std::uint64_t serial = 0;
    std::size_t batch = 0;
    bool operator>(const Place& other) const {
      return std::tie(at, serial) > std::tie(other.at, other.serial);
    }
  };

  std::priority_queue<Place, std::vector<Place>, std::greater<>> heap_;
  std::array<Place, 256> recent_{};
  std::vector<std::vector<Event>> batches_;
  std::vector<std::size_t> free_batches_;
  std::uint64_t serial_ = 0;
};

}  // namespace sennit::sim
