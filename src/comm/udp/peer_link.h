#pragma once

#include <array>
#include <deque>

#include "comm/udp/driver.h"
#include "comm/udp/streams.h"

namespace sennit::comm::udp {

/// What a write's address says, from the top: 3 bits of content, 12 of connection and 11 of message
/// number, and then the offset. So no pointer crosses the wire.
struct WriteAddress {
  enum class Content : std::uint8_t { kRecords, kPayload, kFailure };
  static constexpr std::size_t kConnections = 1 << 12;

  Content content;
  std::uint16_t connection = 0;
  std::uint64_t number = 0;

  static WriteAddress of(std::uint64_t bits) {
    return {static_cast<Content>(bits >> 61),
            static_cast<std::uint16_t>((bits >> 49) % kConnections),
            (bits >> Memory::kOffsetBits) % ReceiveStream::kNumbers};
  }
  [[nodiscard]] std::uint64_t bits() const {
    return static_cast<std::uint64_t>(content) << 61 | std::uint64_t{connection} << 49 |
           number % ReceiveStream::kNumbers << Memory::kOffsetBits;
  }
};

/// Buffers for records. The latest to come back goes out first, since it is still in cache.
class BundlePool {
 public:
  std::vector<std::byte> take();
  void give_back(std::vector<std::byte> bundle);

 private:
  std::vector<std::vector<std::byte>> spare_;
};

/// The writes to and from one peer, which all its connections share. Those of records are gathered
/// here until they are sent, and held until they are whole.
class PeerLink {
 public:
  /// When a send is done with a write.
  enum class Until : std::uint8_t { kSent, kAcknowledged };

  /// Buffers that are sent are empty at first, and those that are received keep their size.
  struct Pools {
    BundlePool sent;
    BundlePool received;
  };

  PeerLink(Driver& driver, Pools& pools, int peer) : driver_(driver), pools_(pools), peer_(peer) {}

  /// `is_hurried` asks for a SACK at once, and not the delayed one.
  void add_record(const Record& record, bool is_hurried = false);
  void add_eager(const Record& record, SendStream& stream, SendStream::Send& send, Until until);
  /// Writes the records that were added.
  void write_records();
  void write_payload(std::uint16_t connection, SendStream& stream, SendStream::Send& send);

  std::optional<Memory::Source> source_of(const transport::DataHeader& header);
  /// Completes the sends whose copies have gone on the wire.
  void complete_sent();
  void handle_acknowledged();
  /// Takes every write for acknowledged, or else just forgets them.
  void drop_writes(bool completes);

  [[nodiscard]] bool has_unacked_writes() const { return !writes_.empty() || !bundle_.empty(); }
  /// Whether one holds a message that its sender has been told is sent.
  [[nodiscard]] bool has_unacked_message() const { return completed_ < end_of_copies_; }

  /// Room for a write of records, which is empty if no such write can be.
  std::span<std::byte> room_for_records(std::uint64_t number, std::size_t size);
  std::vector<std::byte> take_records(std::uint64_t number);

 private:
  static constexpr int kOpenWrites = transport::mrc::sockets::kMaxOpenWrites;

  struct OpenWrite {
    std::uint64_t address;
    std::span<const std::byte> bytes;
    std::vector<std::byte> records;
    bool is_hurried;
  };

  struct Waiter {
    std::uint64_t write;
    SendStream* stream;
    SendStream::Send* send;
  };

  [[nodiscard]] std::uint64_t next_write() const { return completed_ + writes_.size(); }
  void append(const Record& record, std::span<const std::byte> payload);
  void write(OpenWrite open);
  [[nodiscard]] bool needs_sack(const transport::DataHeader& last) const;
  static void release(Ring<Waiter>& waiters, std::uint64_t end);

  Driver& driver_;
  Pools& pools_;
  int peer_;
  std::vector<std::byte> bundle_;
  bool is_bundle_hurried_ = false;
  std::deque<OpenWrite> writes_;
  std::uint64_t completed_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t end_of_copies_ = 0;
  Bytes unacked_bytes_ = 0;
  Ring<Waiter> until_sent_;
  Ring<Waiter> until_acknowledged_;
  /// A slot's last write is complete before its next one starts, so its records have been read.
  std::array<std::vector<std::byte>, kOpenWrites> arriving_;
};

}  // namespace sennit::comm::udp
