#include "sim/packet/bucket_sorter.h"

#include <algorithm>
#include <utility>

namespace sennit::sim::packet {
namespace {

using Entry = BucketSorter::Entry;

constexpr std::size_t kLongestInsertionSort = 64;

constexpr auto kPrecedes = [](const Entry& one, const Entry& other) {
  if (one.key == other.key) [[unlikely]] {
    return comes_before(*one.arrival, *other.arrival);
  }
  return one.key < other.key;
};

void insertion_sort(std::span<Entry> entries) {
  for (std::size_t next = 1; next < entries.size(); ++next) {
    if (entries[next - 1].key < entries[next].key) continue;  // Most are in order already.
    const Entry entry = entries[next];
    std::size_t place = next;
    for (; place > 0 && kPrecedes(entry, entries[place - 1]); --place) {
      entries[place] = entries[place - 1];
    }
    entries[place] = entry;
  }
}

}  // namespace

std::span<const Entry> BucketSorter::sort_entries(std::size_t count, std::size_t buckets) {
  const std::span<Entry> unsorted(unsorted_.data(), count);
  // With few arrivals, a pass over every bucket would cost more than the sort.
  if (count * 8 < buckets || count <= 4) {
    std::sort(unsorted.begin(), unsorted.end(), kPrecedes);
    return unsorted;
  }

  bucket_ends_.assign(buckets, 0);
  for (const Entry& entry : unsorted) ++bucket_ends_[entry.bucket()];
  std::uint32_t total = 0;
  std::uint32_t fullest = 0;
  for (std::uint32_t& bucket : bucket_ends_) {
    fullest = std::max(fullest, bucket);
    total += std::exchange(bucket, total);
  }
  const std::span<Entry> sorted(sorted_.data(), count);
  for (const Entry& entry : unsorted) sorted[bucket_ends_[entry.bucket()]++] = entry;

  for (std::size_t bucket = 0, begin = 0; fullest > kLongestInsertionSort && bucket < buckets;
       begin = bucket_ends_[bucket++]) {
    const std::span<Entry> entries = sorted.subspan(begin, bucket_ends_[bucket] - begin);
    if (entries.size() > kLongestInsertionSort) {
      std::sort(entries.begin(), entries.end(), kPrecedes);
    }
  }
  insertion_sort(sorted);
  return sorted;
}

}  // namespace sennit::sim::packet
