#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include <pthread.h>

#include "comm/call.h"
#include "comm/descriptor.h"

// The memory that a host's ranks share. Zero bytes are the starting state of all of it.
namespace sennit::comm::shm {

inline constexpr int kMaxRanks = 64;
inline constexpr int kMaxShrinks = 1024;

/// Changes whenever this layout or the way it is used does.
inline constexpr std::uint32_t kLayoutVersion = 4;

/// Processors fetch cache lines in pairs, so what different ranks write stays this far apart.
inline constexpr std::size_t kApart = 128;

/// How many rounds' flags and data a rank keeps. See Rounds.
inline constexpr unsigned kRoundsKept = 4;
inline constexpr std::size_t kSlotBytes = 128 << 10;

/// Where ranks sleep.
struct alignas(kApart) Bell {
  std::atomic<std::uint32_t> sleepers;
  std::atomic<std::uint32_t> rings;
};

/// How a rank offers its data in a step.
enum class Offer : std::uint32_t { kNothing, kStaged, kLent };

/// A rank's word that it has reached a round. A small message rides in the same cache line.
struct alignas(kApart) Flag {
  std::atomic<std::uint32_t> round;
  Offer offer;
  Signature signature;
  std::array<std::byte, 40> message;
};

struct Member {
  std::array<Flag, kRoundsKept> flags;
  Bell bell;
  /// Locked for as long as the rank lives. The kernel marks it if the rank dies.
  pthread_mutex_t lifeline;
  std::atomic<bool> joined;
  std::atomic<bool> left;
  std::atomic<bool> died;
  /// One more than the number of the latest shrink that it has called.
  std::atomic<int> shrinks;
  int failure_status;
  int failure_lost_rank;
  std::array<char, 512> failure_message;
};

struct Header {
  Bell round_bell;
  /// One more than the rank that failed first.
  alignas(kApart) std::atomic<int> first_failure;
  /// The processors that any rank may run on.
  std::array<std::atomic<std::uint64_t>, 16> processors;
  alignas(kApart) std::atomic<std::uint64_t> heap_used;
  /// The first rank to see the outcome of a shrink sets these: where those that go on meet, and who
  /// they are.
  std::atomic<std::uint64_t> meeting_place;
  std::array<std::atomic<std::uint64_t>, kMaxShrinks> survivors;
};

/// The counters of a ring of bytes from one rank to another.
struct Channel {
  alignas(kApart) std::atomic<std::uint64_t> written;
  alignas(kApart) std::atomic<std::uint64_t> read;
};

class Mapping {
 public:
  Mapping(int file, std::uint64_t offset, std::size_t size, bool writable);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::byte* data_;
  std::size_t size_;
};

/// A file in memory that has no name, so only those who are handed it can open it, and it goes
/// with the last of them. The ranks' heaps follow the fixed part.
class Segment {
 public:
  static Descriptor create_file(int ranks);
  static std::size_t fixed_size(int ranks);

  Segment(Descriptor file, int ranks);

  [[nodiscard]] int file() const { return file_.get(); }
  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(mapping_.data()); }
  [[nodiscard]] Member& member(int rank) const { return members_[rank]; }
  [[nodiscard]] std::byte* slot(int rank, unsigned index) const {
    return slots_ + (rank * kRoundsKept + index) * kSlotBytes;
  }
  [[nodiscard]] Channel& channel(int from, int to) const { return channels_[from * ranks_ + to]; }
  [[nodiscard]] std::span<std::byte> channel_bytes(int from, int to) const {
    return {rings_ + (from * ranks_ + to) * ring_size_, ring_size_};
  }

 private:
  Descriptor file_;
  int ranks_;
  Mapping mapping_;
  Member* members_;
  Channel* channels_;
  std::byte* slots_;
  std::byte* rings_;
  std::size_t ring_size_;
};

/// Rounds up to a multiple of every page size in use.
constexpr std::size_t whole_pages(std::size_t bytes) {
  return (bytes + 0xFFFF) & ~std::size_t{0xFFFF};
}

}  // namespace sennit::comm::shm
