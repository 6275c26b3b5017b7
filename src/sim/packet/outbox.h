#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sim/packet/chunk_pool.h"

namespace sennit::sim::packet {

using RegionId = std::uint32_t;

/// What one thread has posted, sorted by the window and the region that it is for. Only its own
/// thread posts, and only for later windows, so others may collect for the present one with no
/// lock.
class Outbox {
 public:
  /// How many windows ahead are told apart. Later arrivals go with the last of them.
  static constexpr int kHorizon = 16;

  Outbox(ChunkPool& pool, int regions, Duration window);

  void open_window(std::int64_t window) {
    window_ = window;
    window_start_ = Instant(window_length_ * window);
  }

  /// A place for an arrival, with its time filled in.
  Arrival& post(RegionId region, Instant time) {
    const std::int64_t window = std::min(window_of(time), window_ + kHorizon - 1);
    Box& box = boxes_[slot_of(window) * regions_ + region];
    if (reinterpret_cast<std::uintptr_t>(box.end) % sizeof(Chunk) == 0) [[unlikely]] {
      extend(box, window, region);
    }
    __builtin_prefetch(box.end + 1, 1);  // The hardware cannot prefetch for so many boxes.
    box.end->time = time;
    return *box.end++;
  }

  /// Makes a region run in the window that holds `time`. Returns false if that is beyond the
  /// horizon.
  bool wake(RegionId region, Instant time);

  /// The first window with anything due.
  [[nodiscard]] std::optional<std::int64_t> next_window() const;

  /// Moves into `bitmap` the regions that are due in a window.
  void collect_due(std::int64_t window, std::span<std::uint64_t> bitmap);

  /// Hands over what was posted for a region. The chunks that hold it are added to `chunks`, for
  /// the caller to recycle.
  template <class Visit>
  void collect(std::int64_t window, RegionId region, std::vector<Chunk*>& chunks, Visit visit) {
    Box& box = boxes_[slot_of(window) * regions_ + region];
    if (box.first == nullptr) return;
    for (Chunk* chunk = box.first; chunk != nullptr; chunk = chunk->next) {
      chunks.push_back(chunk);
      const Arrival* end = chunk->next != nullptr ? chunk->arrivals.end() : box.end;
      for (const Arrival* arrival = chunk->arrivals.begin(); arrival != end; ++arrival) {
        visit(*arrival);
      }
    }
    box = {};
  }

  /// Empties `chunks`. They are the next to be filled, while they are still in cache.
  void recycle(std::vector<Chunk*>& chunks);

 private:
  struct Box {
    Chunk* first = nullptr;
    Arrival* end = nullptr;
  };

  static std::size_t slot_of(std::int64_t window) {
    return static_cast<std::size_t>(window) % kHorizon;
  }

  /// Nearly everything is for one of the next two windows, and those need no division.
  [[nodiscard]] std::int64_t window_of(Instant time) const {
    const Duration ahead = time - window_start_;
    if (ahead >= 3 * window_length_) [[unlikely]]
      return window_ + ahead / window_length_;
    return window_ + (ahead >= window_length_ ? 1 : 0) + (ahead >= 2 * window_length_ ? 1 : 0);
  }

  void extend(Box& box, std::int64_t window, RegionId region);
  void mark_due(std::int64_t window, RegionId region);

  ChunkPool& pool_;
  std::size_t regions_;
  std::size_t bitmap_words_;
  Duration window_length_;
  std::int64_t window_ = 0;
  Instant window_start_{};
  std::uint16_t busy_slots_ = 0;
  std::vector<Box> boxes_;
  std::vector<std::uint64_t> due_;
  std::vector<Chunk*> spare_chunks_;
};

}  // namespace sennit::sim::packet
