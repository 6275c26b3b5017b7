#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "comm/udp/keyring.h"

struct gcry_cipher_handle;

// A sealed datagram is a header in the clear, an MRC packet under AES-256-OCB, and the tag, which
// covers the header too. The header is a marker, the destination queue pair and a counter.
namespace sennit::comm::udp {

struct SealHeader {
  static constexpr std::size_t kSize = 12;

  std::uint32_t queue_pair;
  std::uint64_t counter;

  /// Nothing unless the datagram has the shape of a sealed one.
  static std::optional<SealHeader> read(std::span<const std::byte> datagram);
};

inline constexpr std::size_t kTagSize = 16;
inline constexpr std::size_t kSealOverhead = SealHeader::kSize + kTagSize;

/// Which of the latest counters have been seen. An older one counts as seen.
class ReplayWindow {
 public:
  static constexpr std::uint64_t kSize = 8192 - 64;

  [[nodiscard]] bool has_seen(std::uint64_t counter) const;
  void record(std::uint64_t counter);

 private:
  std::uint64_t highest_ = 0;
  std::array<std::uint64_t, kSize / 64 + 1> words_{};
};

/// One direction of one plane between two ranks. The counter is the nonce.
class Cipher {
 public:
  /// A key serves this many datagrams, at most 2^34 blocks, which is far within OCB's limit of 2^48
  /// (RFC 7253, section 5). Both ends derive the next key from the counter.
  static constexpr std::uint64_t kDatagramsAKey = 1 << 22;

  Cipher(const Secret& secret, int plane);

  /// Readies the context for the datagram whose header is at `header`.
  gcry_cipher_handle* start(std::uint64_t counter, const std::byte* header);

 private:
  struct Free {
    void operator()(gcry_cipher_handle* context) const;
  };

  Secret secret_;
  std::unique_ptr<gcry_cipher_handle, Free> context_;
  std::optional<std::uint64_t> epoch_;
};

class Sealer {
 public:
  Sealer(const Secret& secret, int plane, std::uint64_t first_counter = 0)
      : cipher_(secret, plane), counter_(first_counter) {}

  /// Makes a datagram at the front of `room`, and returns its size. The packet is the `head_size`
  /// bytes that lie there after the header's place, and then the payload, padded to four bytes.
  /// Each call takes a new counter, so a resend shares no nonce with the packet that it replaces.
  std::size_t seal(std::uint32_t queue_pair, std::size_t head_size,
                   std::span<const std::byte> payload, std::span<std::byte> room);

 private:
  Cipher cipher_;
  std::uint64_t counter_;
};

class Opener {
 public:
  Opener(const Secret& secret, int plane) : cipher_(secret, plane) {}

  /// Decrypts in place, and returns the packet. Nothing if the datagram is not as it was sealed.
  std::optional<std::span<const std::byte>> open(const SealHeader& header,
                                                 std::span<std::byte> datagram);

  /// False if an authentic datagram with this counter was admitted before.
  bool admit(const SealHeader& header);

 private:
  Cipher cipher_;
  ReplayWindow window_;
};

}  // namespace sennit::comm::udp
