#include "transport/mrc/codec.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include <endian.h>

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
  explicit FieldWriter(std::byte* bytes) : start_(bytes), at_(bytes) {}

  [[gnu::always_inline]] FieldWriter& put(std::size_t size, std::uint64_t value) {
    const std::uint64_t big = htobe64(value << (64 - 8 * size));
    std::memcpy(std::exchange(at_, at_ + size), &big, size);
    return *this;
  }
  FieldWriter& put(std::span<const std::byte> bytes) {
    at_ = std::ranges::copy(bytes, at_).out;
    return *this;
  }
  [[nodiscard]] std::size_t size() const { return at_ - start_; }

 private:
  std::byte* start_;
  std::byte* at_;
};

/// Reads big-endian fields, and zeros once the bytes have run out.
class FieldReader {
 public:
  explicit FieldReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  template <class Integer>
  [[gnu::always_inline]] Integer get(std::size_t size = sizeof(Integer)) {
    const std::span<const std::byte> field = take(size);
    if (ran_out_) return 0;
    std::uint64_t big = 0;
    std::memcpy(&big, field.data(), size);
    return static_cast<Integer>(be64toh(big) >> (64 - 8 * size));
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

/// The iCRC as far as the BTH, with ones for what may change on the way (§6.2.2.1).
std::uint32_t start_icrc(const Flow& flow, std::size_t datagram_size) {
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  constexpr unsigned kUdp = 17;
  constexpr unsigned kDoNotFragment = 0x4000;
  const std::size_t udp_size = datagram_size + 8;
  std::array<std::byte, 8 + 40 + 8> bytes;
  FieldWriter out(bytes.data());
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
    out_.put(4, data.message_number * 0x10001U);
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
    out_.put(4, opcode << 24 | padding_ << 20 | frame_.partition_key);
    out_.put(4, frame_.destination_qp & 0xffffff).put(4, flags << 24 | (psn & 0xffffff));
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

/// It writes in place, since to copy a header whose fields were just stored would stall.
void read_data(const Bth& bth, FieldReader& in, Frame& frame) {
  const bool has_immediate = bth.opcode == kWriteLastImmediate || bth.opcode == kWriteOnlyImmediate;
  DataHeader& data = frame.body.emplace<DataHeader>();
  data.psn = bth.psn & 0xffffff;
  data.first = bth.opcode == kWriteFirst || bth.opcode >= kWriteOnly;
  data.last = bth.opcode >= kWriteLast;
  data.has_immediate = has_immediate;
  data.ack_request = (bth.flags & kAckRequestBit) != 0;
  data.resend = (bth.flags & kResendBit) != 0;
  data.message_number = in.get<std::uint16_t>(4);
  if ((bth.flags & kTimestampBit) != 0) in.take(4);
  data.address = in.get<std::uint64_t>();
  frame.remote_key = in.get<std::uint32_t>();
  data.write_size = in.get<std::uint32_t>();
  if (has_immediate) data.immediate = in.get<std::uint32_t>();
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

std::optional<FrameBody> read_control(const Bth& bth, FieldReader& in, Frame& frame) {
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

bool icrc_holds(std::uint32_t start, std::span<const std::byte> datagram) {
  const std::size_t covered = datagram.size() - kIcrcSize;
  const std::uint32_t icrc = extend_crc_from_bth(start, datagram.first(covered));
  return FieldReader(datagram.subspan(covered)).get<std::uint32_t>() == __builtin_bswap32(icrc);
}

bool payload_fits(const DataHeader& data, std::size_t size) {
  if (size > UINT16_MAX) return false;
  return data.first && data.last ? size == data.write_size : size > 0 && size < data.write_size;
}

/// Fills in all but the verdict, which it returns. With no start, there is no iCRC.
[[gnu::flatten]] Verdict read_packet(std::optional<std::uint32_t> icrc_start,
                                     std::span<const std::byte> datagram, Decoded& decoded) {
  FieldReader in(datagram);
  const auto opcode = in.get<std::uint8_t>();
  const auto format = in.get<std::uint8_t>();
  decoded.frame.partition_key = in.get<std::uint16_t>();
  decoded.frame.destination_qp = in.get<std::uint32_t>() & 0xffffff;
  const auto flags_and_psn = in.get<std::uint32_t>();
  const Bth bth{opcode, format >> 4 & 3U, flags_and_psn >> 24, flags_and_psn & 0xffffff};
  if (opcode >= kWriteFirst && opcode <= kWriteOnlyImmediate) {
    read_data(bth, in, decoded.frame);
  } else if (const std::optional<FrameBody> body = read_control(bth, in, decoded.frame)) {
    decoded.frame.body = *body;
  } else {
    return Verdict::kMalformed;
  }
  if (in.ran_out() || (format & 0x0F) != 0) return Verdict::kMalformed;

  auto* data = std::get_if<DataHeader>(&decoded.frame.body);
  const std::size_t tail = bth.padding + (icrc_start ? kIcrcSize : 0);
  if (in.left() < tail || (icrc_start && !icrc_holds(*icrc_start, datagram))) {
    const bool was_cut = icrc_start && data != nullptr && datagram.size() <= kLongestTrimmed &&
                         in.left() < data->write_size + tail;
    return was_cut ? Verdict::kTrimmed : Verdict::kCorrupt;
  }
  const std::size_t size = in.left() - tail;
  if (data != nullptr ? !payload_fits(*data, size)
                      : size > 0 && !std::holds_alternative<EndpointProbe>(decoded.frame.body))
    return Verdict::kMalformed;
  if (data != nullptr) data->payload = static_cast<std::uint16_t>(size);
  decoded.payload = in.take(size);
  return Verdict::kSound;
}

Decoded decode_packet(std::optional<std::uint32_t> icrc_start,
                      std::span<const std::byte> datagram) {
  Decoded decoded;
  decoded.verdict = read_packet(icrc_start, datagram, decoded);
  return decoded;
}

}  // namespace

[[gnu::flatten]] std::size_t write_headers(const Frame& frame, std::size_t payload_size,
                                           std::byte* out) {
  FieldWriter fields(out);
  std::visit(HeaderWriter(frame, padding_of(payload_size), fields), frame.body);
  return fields.size();
}

std::uint32_t FlowCodec::icrc_start(std::size_t datagram_size) {
  if (std::exchange(size_, datagram_size) != datagram_size)
    start_ = start_icrc(flow_, datagram_size);
  return start_;
}

Framing FlowCodec::encode(const Frame& frame, std::span<const std::byte> payload) {
  Framing framing{};
  const std::size_t padding = padding_of(payload.size());
  framing.head_size =
      static_cast<std::uint8_t>(write_headers(frame, payload.size(), framing.head.data()));
  framing.tail_size = static_cast<std::uint8_t>(padding + kIcrcSize);
  FieldWriter(&framing.tail[padding])
      .put(4, __builtin_bswap32(
                  icrc_of(std::span(framing.head).first(framing.head_size), payload, nullptr)));
  return framing;
}

std::size_t FlowCodec::encode_into(const Frame& frame, std::span<const std::byte> payload,
                                   std::byte* out) {
  const std::size_t head_size = write_headers(frame, payload.size(), out);
  const std::uint32_t icrc = icrc_of({out, head_size}, payload, out + head_size);
  const std::size_t covered = head_size + payload.size() + padding_of(payload.size());
  FieldWriter(out + head_size + payload.size()).put(4, 0);
  FieldWriter(out + covered).put(4, __builtin_bswap32(icrc));
  return covered + kIcrcSize;
}

std::uint32_t FlowCodec::icrc_of(std::span<const std::byte> head,
                                 std::span<const std::byte> payload, std::byte* copy) {
  constexpr std::array<std::byte, 3> kZeros{};
  const std::size_t padding = padding_of(payload.size());
  std::uint32_t icrc = icrc_start(head.size() + payload.size() + padding + kIcrcSize);
  if (head.size() == kUsualHead) {
    icrc = extend_crc_from_bth(icrc, head.data(), payload, copy);
  } else {
    if (copy != nullptr) std::copy_n(payload.data(), payload.size(), copy);
    icrc = extend_crc(extend_crc_from_bth(icrc, head), payload);
  }
  return padding == 0 ? icrc : extend_crc(icrc, std::span(kZeros).first(padding));
}

Decoded FlowCodec::decode(std::span<const std::byte> datagram) {
  return decode_packet(icrc_start(datagram.size()), datagram);
}

Framing encode(const Flow& flow, const Frame& frame, std::span<const std::byte> payload) {
  return FlowCodec(flow).encode(frame, payload);
}

Decoded decode(const Flow& flow, std::span<const std::byte> datagram) {
  return FlowCodec(flow).decode(datagram);
}

Decoded decode_bare(std::span<const std::byte> packet) { return decode_packet({}, packet); }

}  // namespace sennit::transport::mrc
