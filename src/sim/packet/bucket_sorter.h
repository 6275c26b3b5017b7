#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/packet/arrival.h"

namespace sennit::sim::packet {

/// Sorts one window's arrivals into buckets, and each bucket by comes_before(). Buckets are the
/// parts of a region that cannot affect each other, such as a switch's egress ports. Each holds
/// only a few arrivals, which makes this several times cheaper than one sort by time.
class BucketSorter {
 public:
  /// Windows are no longer than this, so that a time fits in part of a key.
  static constexpr Duration kLongestWindow = 1ms;

  struct Entry {
    std::uint64_t key;
    const Arrival* arrival;

    [[nodiscard]] std::uint32_t bucket() const { return static_cast<std::uint32_t>(key >> 48); }
  };

  /// The result lasts until the next call.
  template <class BucketOf>
  std::span<const Entry> sort(std::span<const Arrival* const> arrivals, Instant window_end,
                              std::size_t buckets, BucketOf bucket_of) {
    if (unsorted_.size() < arrivals.size()) {
      unsorted_.resize(arrivals.size() * 2);
      sorted_.resize(arrivals.size() * 2);
    }
    Entry* entry = unsorted_.data();
    for (const Arrival* arrival : arrivals) {
      // The difference is negative, and wraps to a number that still rises with the time.
      const auto time = static_cast<std::uint32_t>((arrival->time - window_end).count());
      *entry++ = {
          std::uint64_t{bucket_of(*arrival)} << 48 | std::uint64_t{time} << 16 | arrival->port,
          arrival};
    }
    return sort_entries(arrivals.size(), buckets);
  }

 private:
  std::span<const Entry> sort_entries(std::size_t count, std::size_t buckets);

  std::vector<Entry> unsorted_;
  std::vector<Entry> sorted_;
  std::vector<std::uint32_t> bucket_ends_;
};

}  // namespace sennit::sim::packet
