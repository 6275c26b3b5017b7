#include "transport/mrc/codec.h"

#include <algorithm>
#include <optional>

#include "transport/mrc/crc.h"

namespace sennit::transport::mrc {
namespace {

/// Table 6-2.
enum Opcode : std::uint8_t {
  kWriteFirst = 0xC6,
  kWriteMiddle = 0xC7,
  kWriteLast = 0xC8,
  kWriteLastImmediate = 0xC9,
  kWriteOnly = 0xCA,
  kWriteOnlyImmediate = 0xCB,
  kEndpointRequest = 0xD8,
  kEndpointResponse = 0xD9,
  kSackOpcode = 0xDC,
  kNackOpcode = 0xDD,
  kProbeOpcode = 0xDE,
};

constexpr std::size_t kBthSize = 12;

// The BTH's ninth byte.
constexpr unsigned kAckRequestBit = 0x80;
constexpr unsigned kResendBit = 0x20;
constexpr unsigned kTimestampBit = 0x10;

// The SETH's first two bytes.
constexpr unsigned kMarkBits = 0x60;
constexpr unsigned kSkipOnceMark = 0x20;
constexpr unsigned kProbeReplyBit = 0x02;

constexpr unsigned kTrimmedReason = 1;
constexpr unsigned kTrimmedAtLastHopReason = 2;
/// No bitmap, no buffer, no resource, and a PSN beyond the window: each asks for a resend (Table
/// 7-3).
constexpr std::array<unsigned, 4> kRetryReasons = {0x06, 0x07, 0x0A, 0x0B};
constexpr unsigned kPortStatusOp = 0;
constexpr unsigned kEndpointProbeOp = 1;
/// The timestamp word of a request that has no time in it: senders keep their own (§8.4).
constexpr unsigned kNoTimestamp = 1;

/// Switches keep about this much of a packet at most.
constexpr std::size_t kLongestTrimmed = 256;

/// Writes big-endian fields.
class FieldWriter {
 public:
  explicit FieldWriter(std::span<std::byte> bytes) : bytes_(bytes) {}

  FieldWriter& put(int size, std::uint64_t value) {
    while (size-- > 0) bytes_[at_++] = static_cast<std::byte>(value >> 8 * size);
    return *this;
  }
  FieldWriter& put(std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, bytes_.subspan(at_).begin());
    at_ += bytes.size();
    return *this;
  }
  [[nodiscard]] std::size_t size() const { return at_; }

 private:
  std::span<std::byte> bytes_;
  std::size_t at_ = 0;
};

/// Reads big-endian fields, and zeros once the bytes have run out.
class FieldReader {
 public:
  explicit FieldReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  template <class Integer>
  Integer get(std::size_t size = sizeof(Integer)) {
    std::uint64_t value = 0;
    for (const std::byte byte : take(size)) value = value << 8 | std::to_integer<unsigned>(byte);
    return static_cast<Integer>(value);
  }
  std::span<const std::byte> take(std::size_t size) {
    ran_out_ |= size > bytes_.size();
    if (ran_out_) return {};
    const std::span<const std::byte> taken = bytes_.first(size);
    bytes_ = bytes_.subspan(size);
    return taken;
  }
  [[nodiscard]] std::size_t left() const { return bytes_.size(); }
  [[nodiscard]] bool ran_out() const { return ran_out_; }

 private:
  std::span<const std::byte> bytes_;
  bool ran_out_ = false;
};

/// The iCRC as far as the end of the BTH, with ones for what may change on the way (§6.2.2.1).
std::uint32_t start_icrc(const Flow& flow, std::size_t datagram_size,
                         std::span<const std::byte> bth) {
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  constexpr unsigned kUdp = 17;
  constexpr unsigned kDoNotFragment = 0x4000;
  const std::size_t udp_size = datagram_size + 8;
  std::array<std::byte, 8 + 40 + 8 + kBthSize> bytes;
  FieldWriter out(bytes);
  out.put(8, kOnes);
  if (flow.ipv6) {
    out.put(4, 0x6FFFFFFF).put(2, udp_size).put(1, kUdp).put(1, kOnes);
  } else {
    // A socket neither sets nor sees the identification, which counts as 0.
    out.put(2, 0x45FF).put(2, udp_size + 20).put(4, kDoNotFragment);
    out.put(1, kOnes).put(1, kUdp).put(2, kOnes);
  }
  for (const auto* address : {&flow.source, &flow.destination})
    out.put(std::as_bytes(std::span(*address).first(flow.ipv6 ? 16 : 4)));
  out.put(2, flow.source_port).put(2, flow.destination_port).put(2, udp_size).put(2, kOnes);
  out.put(bth.first(4)).put(1, kOnes).put(bth.subspan(5, kBthSize - 5));
  return extend_crc(0, std::span(bytes).first(out.size()));
}

/// Writes the headers of each kind of packet.
class HeaderWriter {
 public:
  HeaderWriter(const Frame& frame, std::size_t padding, FieldWriter& out)
      : frame_(frame), padding_(padding), out_(out) {}

  void operator()(const DataHeader& data) const {
    const unsigned ending = (data.first ? kWriteOnly : kWriteLast) + (data.has_immediate ? 1 : 0);
    const unsigned opening = data.first ? kWriteFirst : kWriteMiddle;
    bth(data.last ? ending : opening, data.psn,
        (data.ack_request ? kAckRequestBit : 0) | (data.resend ? kResendBit : 0));
    out_.put(2, data.message_number).put(2, data.message_number);
    out_.put(8, data.address).put(4, frame_.remote_key).put(4, data.write_size);
    if (data.has_immediate) out_.put(4, data.immediate);
  }
  void operator()(const Sack& sack) const {
    seth(sack, sack.trigger_was_marked ? kSkipOnceMark : 0);
  }
  void operator()(const ProbeReply& reply) const {
    seth({.cumulative = frame_.cumulative, .trigger_offset = static_cast<std::int16_t>(reply.id)},
         kProbeReplyBit);
  }
  void operator()(const Nack& nack) const {
    bth(kNackOpcode, nack.psn, nack.was_resend ? kResendBit : 0);
    out_.put(3, nack.at_last_hop ? kTrimmedAtLastHopReason : kTrimmedReason).put(1, 0);
    out_.put(4, frame_.echoed);
    queue_pairs_of_reply().put(4, nack.psn).put(1, 0x20).put(3, 0);
  }
  void operator()(const Probe& probe) const {
    bth(kProbeOpcode, 0);
    out_.put(4, 0).put(2, probe.id).put(2, 0);
    out_.put(2, frame_.source_qp).put(2, frame_.destination_qp).put(4, kNoTimestamp);
  }
  void operator()(const PortStatus& status) const { erth(kPortStatusOp, status.id, status.live); }
  void operator()(const EndpointProbe& probe) const { erth(kEndpointProbeOp, probe.id, 0); }
  void operator()(const PortStatusReply& reply) const { eeth(kPortStatusOp, reply.id); }
  void operator()(const EndpointProbeReply& reply) const { eeth(kEndpointProbeOp, reply.id); }

 private:
  void bth(unsigned opcode, Psn psn, unsigned flags = 0) const {
    out_.put(1, opcode).put(1, padding_ << 4).put(2, frame_.partition_key);
    out_.put(1, 0).put(3, frame_.destination_qp).put(1, flags).put(3, psn);
  }
  /// The requestor's comes first, as it does in a request.
  [[nodiscard]] FieldWriter& queue_pairs_of_reply() const {
    return out_.put(2, frame_.destination_qp).put(2, frame_.source_qp);
  }
  void seth(const Sack& sack, unsigned flags) const {
    bth(kSackOpcode, sack.cumulative, sack.trigger_was_resend ? kResendBit : 0);
    out_.put(2, flags).put(2, sack.trigger_offset).put(4, frame_.echoed);
    queue_pairs_of_reply()
        .put(4, sack.cumulative)
        .put(2, 0)
        .put(2, sack.bitmap_offset)
        .put(8, sack.bitmap);
    out_.put(2, sack.service_time).put(3, 0).put(3, sack.received_units);
  }
  void erth(unsigned op, std::uint16_t id, PlaneMask ports) const {
    bth(kEndpointRequest, id);
    out_.put(2, op).put(2, 0).put(4, ports).put(4, 0).put(4, kNoTimestamp);
  }
  void eeth(unsigned op, std::uint16_t id) const {
    bth(kEndpointResponse, id);
    out_.put(2, op << 2).put(std::array<std::byte, 34>{});
  }

  const Frame& frame_;
  std::size_t padding_;
  FieldWriter& out_;
};

struct Bth {
  unsigned opcode;
  std::size_t padding;
  unsigned flags;
  Psn psn;
};

DataHeader read_data(const Bth& bth, FieldReader& in, Frame& frame) {
  DataHeader data{};
  data.psn = bth.psn & 0xffffff;
  data.first = bth.opcode == kWriteFirst || bth.opcode >= kWriteOnly;
  data.last = bth.opcode >= kWriteLast;
  data.has_immediate = bth.opcode == kWriteLastImmediate || bth.opcode == kWriteOnlyImmediate;
  data.ack_request = (bth.flags & kAckRequestBit) != 0;
  data.resend = (bth.flags & kResendBit) != 0;
  data.message_number = in.get<std::uint16_t>(4);
  if ((bth.flags & kTimestampBit) != 0) in.take(4);
  data.address = in.get<std::uint64_t>();
  frame.remote_key = in.get<std::uint32_t>();
  data.write_size = in.get<std::uint32_t>();
  if (data.has_immediate) data.immediate = in.get<std::uint32_t>();
  return data;
}

FrameBody read_sack(const Bth& bth, FieldReader& in, Frame& frame) {
  Sack sack{};
  const auto flags = in.get<std::uint16_t>();
  sack.trigger_was_marked = (flags & kMarkBits) != 0;
  sack.trigger_was_resend = (bth.flags & kResendBit) != 0;
  sack.trigger_offset = in.get<std::int16_t>();
  frame.echoed = in.get<std::uint32_t>();
  frame.source_qp = in.get<std::uint16_t>(4);
  sack.cumulative = to_psn(in.get<Psn>());
  sack.bitmap_offset = in.get<std::int16_t>(4);
  sack.bitmap = in.get<std::uint64_t>();
  sack.service_time = in.get<std::uint16_t>();
  sack.received_units = to_psn(in.get<Psn>(6));
  if ((flags & kProbeReplyBit) == 0) return sack;
  frame.cumulative = sack.cumulative;
  return ProbeReply{static_cast<std::uint16_t>(sack.trigger_offset)};
}

std::optional<FrameBody> read_nack(const Bth& bth, FieldReader& in, Frame& frame) {
  const auto reason = in.get<std::uint8_t>(3);
  frame.echoed = in.get<std::uint32_t>(5);
  frame.source_qp = in.get<std::uint16_t>(4);
  const Psn psn = to_psn(in.get<Psn>());
  in.take(4);
  if (reason != kTrimmedReason && reason != kTrimmedAtLastHopReason &&
      std::ranges::count(kRetryReasons, reason) == 0)
    return std::nullopt;
  return Nack{psn, (bth.flags & kResendBit) != 0, reason == kTrimmedAtLastHopReason};
}

Probe read_probe(FieldReader& in, Frame& frame) {
  const auto id = in.get<std::uint16_t>(6);
  in.take(2);
  frame.source_qp = in.get<std::uint16_t>();
  in.take(6);
  return {id};
}

std::optional<FrameBody> read_endpoint(const Bth& bth, FieldReader& in) {
  const auto id = static_cast<std::uint16_t>(bth.psn);
  const bool is_request = bth.opcode == kEndpointRequest;
  const unsigned op = in.get<std::uint16_t>() >> (is_request ? 0 : 2) & 3;
  const auto live = in.get<PlaneMask>(6);
  in.take(is_request ? 8 : 28);
  if (op == kPortStatusOp)
    return is_request ? FrameBody(PortStatus{id, live}) : FrameBody(PortStatusReply{id});
  if (op != kEndpointProbeOp) return std::nullopt;
  return is_request ? FrameBody(EndpointProbe{id}) : FrameBody(EndpointProbeReply{id});
}

std::optional<FrameBody> read_body(const Bth& bth, FieldReader& in, Frame& frame) {
  if (bth.opcode >= kWriteFirst && bth.opcode <= kWriteOnlyImmediate)
    return read_data(bth, in, frame);
  switch (bth.opcode) {
    case kSackOpcode:
      return read_sack(bth, in, frame);
    case kNackOpcode:
      return read_nack(bth, in, frame);
    case kProbeOpcode:
      return read_probe(in, frame);
    case kEndpointRequest:
    case kEndpointResponse:
      return read_endpoint(bth, in);
    default:
      return std::nullopt;
  }
}

bool icrc_holds(const Flow& flow, std::span<const std::byte> datagram) {
  const std::size_t covered = datagram.size() - kIcrcSize;
  const std::uint32_t icrc = extend_crc(start_icrc(flow, datagram.size(), datagram),
                                        datagram.subspan(kBthSize, covered - kBthSize));
  return FieldReader(datagram.subspan(covered)).get<std::uint32_t>() == __builtin_bswap32(icrc);
}

bool payload_fits(const DataHeader& data, std::size_t size) {
  if (size > UINT16_MAX) return false;
  return data.first && data.last ? size == data.write_size : size > 0 && size < data.write_size;
}

/// With no flow, there is no iCRC.
Decoded decode_packet(const Flow* flow, std::span<const std::byte> datagram) {
  Decoded decoded;
  FieldReader in(datagram);
  const auto opcode = in.get<std::uint8_t>();
  const auto format = in.get<std::uint8_t>();
  decoded.frame.partition_key = in.get<std::uint16_t>();
  decoded.frame.destination_qp = in.get<std::uint32_t>() & 0xffffff;
  const auto flags = in.get<std::uint8_t>();
  const Bth bth{opcode, format >> 4 & 3U, flags, in.get<Psn>(3)};
  const std::optional<FrameBody> body = read_body(bth, in, decoded.frame);
  if (!body || in.ran_out() || (format & 0x0F) != 0) return {};
  decoded.frame.body = *body;

  auto* data = std::get_if<DataHeader>(&decoded.frame.body);
  const std::size_t tail = bth.padding + (flow != nullptr ? kIcrcSize : 0);
  if (in.left() < tail || (flow != nullptr && !icrc_holds(*flow, datagram))) {
    const bool was_cut = flow != nullptr && data != nullptr && datagram.size() <= kLongestTrimmed &&
                         in.left() < data->write_size + tail;
    decoded.verdict = was_cut ? Verdict::kTrimmed : Verdict::kCorrupt;
    return decoded;
  }
  decoded.payload = in.take(in.left() - tail);
  if (data != nullptr) {
    if (!payload_fits(*data, decoded.payload.size())) return {};
    data->payload = static_cast<std::uint16_t>(decoded.payload.size());
  } else if (!decoded.payload.empty() && !std::holds_alternative<EndpointProbe>(*body)) {
    return {};
  }
  decoded.verdict = Verdict::kSound;
  return decoded;
}

}  // namespace

Framing encode_bare(const Frame& frame, std::span<const std::byte> payload) {
  Framing framing{};
  const std::size_t padding = -payload.size() % 4;
  FieldWriter out(framing.head);
  std::visit(HeaderWriter(frame, padding, out), frame.body);
  framing.head_size = static_cast<std::uint8_t>(out.size());
  framing.tail_size = static_cast<std::uint8_t>(padding);
  return framing;
}

Framing encode(const Flow& flow, const Frame& frame, std::span<const std::byte> payload) {
  Framing framing = encode_bare(frame, payload);
  const std::size_t padding = framing.tail_size;
  framing.tail_size += kIcrcSize;
  const std::span<const std::byte> head = std::span(framing.head).first(framing.head_size);
  std::uint32_t icrc = start_icrc(flow, head.size() + payload.size() + framing.tail_size, head);
  icrc = extend_crc(extend_crc(icrc, head.subspan(kBthSize)), payload);
  icrc = extend_crc(icrc, std::span(framing.tail).first(padding));
  FieldWriter(std::span(framing.tail).subspan(padding)).put(4, __builtin_bswap32(icrc));
  return framing;
}

Decoded decode(const Flow& flow, std::span<const std::byte> datagram) {
  return decode_packet(&flow, datagram);
}

Decoded decode_bare(std::span<const std::byte> packet) { return decode_packet(nullptr, packet); }

}  // namespace sennit::transport::mrc
