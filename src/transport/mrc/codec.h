#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <variant>

#include "transport/mrc/headers.h"
#include "transport/write.h"

// MRC's packets as bytes: what follows the UDP header. docs/sockets.md lists where this departs
// from the specification.
namespace sennit::transport::mrc {

/// Asks whether a path works, outside any connection's window (§7.3). Padding tests its MTU.
struct EndpointProbe {
  std::uint16_t id;
};

struct EndpointProbeReply {
  std::uint16_t id;
};

using FrameBody = std::variant<DataHeader, Sack, Nack, Probe, ProbeReply, PortStatus,
                               PortStatusReply, EndpointProbe, EndpointProbeReply>;

/// Everything in a packet's MRC headers.
struct Frame {
  std::uint16_t partition_key = 0;
  std::uint32_t destination_qp = 0;
  std::uint16_t source_qp = 0;   // Its low bits. In SACKs, NACKs, probes and their replies.
  std::uint32_t remote_key = 0;  // In data.
  std::uint32_t echoed = 0;      // The entropy that a SACK, NACK or probe reply answers.
  FrameBody body;
  Psn cumulative = 0;  // In a probe reply, which is a SACK on the wire.
};

/// The fields of the IP and UDP headers that the iCRC covers. IPv4 uses four bytes of an address.
struct Flow {
  bool ipv6 = false;
  std::array<std::uint8_t, 16> source{};
  std::array<std::uint8_t, 16> destination{};
  std::uint16_t source_port = 0;
  std::uint16_t destination_port = 0;
};

/// The most that a data packet adds to its payload: BTH, METH, RETH, an immediate and the iCRC.
inline constexpr std::size_t kDataFraming = 40;
inline constexpr std::size_t kIcrcSize = 4;
/// What an endpoint probe adds to its padding.
inline constexpr std::size_t kEndpointProbeFraming = 32;

/// The bytes that go before and after a payload, which is never copied.
struct Framing {
  std::array<std::byte, 48> head;
  std::array<std::byte, 7> tail;
  std::uint8_t head_size;
  std::uint8_t tail_size;
};

/// `payload` is a data packet's, or an endpoint probe's padding.
Framing encode(const Flow& flow, const Frame& frame, std::span<const std::byte> payload);

/// Writes the headers alone, for a packet that something stronger than the iCRC vouches for, and
/// returns their size. `out` has room for a Framing's head. The payload follows, and its padding.
std::size_t write_headers(const Frame& frame, std::size_t payload_size, std::byte* out);

constexpr std::size_t padding_of(std::size_t payload_size) { return -payload_size % 4; }

enum class Verdict : std::uint8_t {
  kSound,
  kTrimmed,  // Data whose payload was cut off. No iCRC vouches for its headers.
  kCorrupt,
  kMalformed,
};

struct Decoded {
  Verdict verdict = Verdict::kMalformed;
  Frame frame;                         // Only if sound or trimmed.
  std::span<const std::byte> payload;  // Part of the datagram.
};

/// Takes any bytes at all.
Decoded decode(const Flow& flow, std::span<const std::byte> datagram);
Decoded decode_bare(std::span<const std::byte> packet);

/// The same for many datagrams of one flow. Those of one size share the iCRC's start.
class FlowCodec {
 public:
  explicit FlowCodec(const Flow& flow = {}) : flow_(flow) {}

  Framing encode(const Frame& frame, std::span<const std::byte> payload);
  /// Writes the whole datagram, and returns its size.
  std::size_t encode_into(const Frame& frame, std::span<const std::byte> payload, std::byte* out);
  Decoded decode(std::span<const std::byte> datagram);

 private:
  std::uint32_t icrc_start(std::size_t datagram_size);
  /// It copies the payload too, unless `copy` is null.
  std::uint32_t icrc_of(std::span<const std::byte> head, std::span<const std::byte> payload,
                        std::byte* copy);

  Flow flow_;
  std::size_t size_ = 0;
  std::uint32_t start_ = 0;
};

}  // namespace sennit::transport::mrc
