#pragma once

#include <algorithm>
#include <cstdint>

#include "core/ring.h"
#include "sennit/units.hpp"
#include "transport/psn.h"

namespace sennit::transport {

/// RDMA's limit on one message.
inline constexpr Bytes kLargestWrite = 2_GiB;

/// A request to copy bytes to a peer's memory.
struct Write {
  std::uint64_t id = 0;       // The caller's own; comes back in the completion.
  std::uint64_t address = 0;  // At the peer.
  std::uint32_t size = 0;
  std::uint32_t immediate = 0;
  bool has_immediate = false;  // Tells the peer, once this and every earlier write is in place.
};

/// One packet of a write. It says where its bytes go, so it can be placed whenever it comes.
struct DataHeader {
  std::uint64_t address;
  std::uint32_t write_size;
  std::uint32_t immediate;
  Psn psn : 24;
  bool first : 1;
  bool last : 1;
  bool has_immediate : 1;  // Only ever on the last packet.
  bool ack_request : 1;
  bool resend : 1;
  std::uint16_t message_number;
  std::uint16_t payload;
};

/// What the peer learns from a write with immediate.
struct Immediate {
  std::uint64_t address = 0;  // The whole write starts here.
  std::uint32_t size = 0;
  std::uint32_t value = 0;

  static Immediate of(const DataHeader& last) {
    return {last.address + last.payload - last.write_size, last.write_size, last.immediate};
  }
};

/// The writes that a sender has not completed, cut into numbered packets.
class WriteQueue {
 public:
  WriteQueue(Sequence first, Bytes payload)
      : end_(first), payload_(static_cast<std::uint32_t>(payload)) {}

  [[nodiscard]] bool empty() const { return writes_.empty(); }

  /// One past the last packet of the last write.
  [[nodiscard]] Sequence end() const { return end_; }

  /// One past the last packet of the `count` oldest writes.
  [[nodiscard]] Sequence end_of_oldest(std::int64_t count) const {
    return count < writes_.size() ? writes_[count].first : end_;
  }

  void push(const Write& write) {
    writes_.push_back({write, end_});
    end_ += std::max<Bytes>(1, ceil_div<Bytes>(write.size, payload_));
  }

  /// Removes the oldest write and returns its id.
  std::uint64_t pop() {
    const std::uint64_t id = writes_.front().write.id;
    writes_.pop_front();
    ++completed_;
    return id;
  }

  /// A write's last packet always asks to be acknowledged.
  [[nodiscard]] DataHeader header(Sequence sequence, bool resend = false,
                                  bool ack_request = false) const {
    const std::int64_t index = find(sequence);
    const auto& [write, first] = writes_[index];
    const auto offset = static_cast<std::uint32_t>(sequence - first) * payload_;
    const bool last = write.size - offset <= payload_;
    return {.address = write.address + offset,
            .write_size = write.size,
            .immediate = write.immediate,
            .psn = to_psn(sequence) & 0xffffff,
            .first = offset == 0,
            .last = last,
            .has_immediate = last && write.has_immediate,
            .ack_request = last || ack_request,
            .resend = resend,
            .message_number = static_cast<std::uint16_t>(completed_ + index),
            .payload = static_cast<std::uint16_t>(last ? write.size - offset : payload_)};
  }

 private:
  struct Posted {
    Write write;
    Sequence first = 0;
  };

  [[nodiscard]] std::int64_t find(Sequence sequence) const {
    std::int64_t low = 0;
    for (std::int64_t high = writes_.size(); high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (writes_[middle].first <= sequence ? low : high) = middle;
    }
    return low;
  }

  Ring<Posted> writes_;
  Sequence end_;
  std::uint32_t payload_;
  std::uint32_t completed_ = 0;
};

}  // namespace sennit::transport
