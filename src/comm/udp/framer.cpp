#include "comm/udp/framer.h"

#include <algorithm>

namespace sennit::comm::udp {
namespace {

namespace mrc = transport::mrc;

/// Up to here, copying a payload beside its headers costs less than a part of its own would.
constexpr std::size_t kLongestCopied = 2048;

std::optional<std::uint32_t> path_from(std::span<const std::uint16_t> ports, std::uint32_t port) {
  const auto found = std::ranges::find(ports, port);
  if (found == ports.end()) return std::nullopt;
  return static_cast<std::uint32_t>(found - ports.begin());
}

std::array<std::span<const std::byte>, 3> stage_plain(const mrc::Framing& framing,
                                                      std::span<const std::byte> payload,
                                                      std::span<std::byte> room) {
  std::byte* end = std::copy_n(framing.head.data(), framing.head_size, room.data());
  if (payload.size() <= kLongestCopied)
    end = std::ranges::copy(std::exchange(payload, {}), end).out;
  std::copy_n(framing.tail.data(), framing.tail_size, end);
  return {std::span(room.data(), end), payload, std::span(end, framing.tail_size)};
}

std::nullopt_t dropped(std::uint64_t& counter) {
  ++counter;
  return std::nullopt;
}

}  // namespace

bool echoes_entropy(const mrc::FrameBody& body) {
  return std::holds_alternative<mrc::Sack>(body) || std::holds_alternative<mrc::Nack>(body) ||
         std::holds_alternative<mrc::ProbeReply>(body);
}

Bytes Framer::framing() const {
  return static_cast<Bytes>(mrc::kDataFraming +
                            (roster_.encrypts() ? kSealOverhead - mrc::kIcrcSize : 0));
}

Outbox::Encoded Framer::encode(const OutgoingPacket& outgoing, std::span<const std::byte> payload,
                               std::span<std::byte> room) {
  Peer& peer = roster_.peer(outgoing.peer);
  const Plane& plane = roster_.planes()[outgoing.entropy.plane()];
  const Route& route = peer.routes[outgoing.entropy.plane()];
  const auto number = static_cast<int>(outgoing.entropy.path() % route.ports.size());
  const int path = outgoing.is_reversed ? 0 : number;
  const SocketAddress to(route.paths[number].destination,
                         route.ports[outgoing.is_reversed ? number : 0]);
  const mrc::Frame frame{
      .partition_key = peer.keys.partition_key,
      .destination_qp = peer.keys.first_qp + roster_.rank() * kQueuePairs + outgoing.queue_pair,
      .source_qp = static_cast<std::uint16_t>(roster_.own_keys().first_qp +
                                              outgoing.peer * kQueuePairs + outgoing.queue_pair),
      .remote_key = peer.keys.remote_key,
      .echoed = route.ports[number],
      .body = outgoing.body,
      .cumulative = outgoing.cumulative};
  if (roster_.encrypts()) {
    const mrc::Framing bare = mrc::encode_bare(frame, payload);
    const std::size_t size = peer.sealers[outgoing.entropy.plane()].seal(
        frame.destination_qp,
        {std::span(bare.head).first(bare.head_size), payload,
         std::span(bare.tail).first(bare.tail_size)},
        room);
    return {{room.first(size)}, path, to};
  }
  // The frame is encoded for the peer's own address, which the last switch restores from uSIDs.
  const mrc::Flow flow{route.address.ipv6, plane.interface().address.bytes, route.address.bytes,
                       plane.ports()[path], to.port()};
  return {stage_plain(mrc::encode(flow, frame, payload), payload, room), path, to};
}

std::optional<Framer::Received> Framer::decode(int plane, const Arrival& arrival,
                                               std::span<std::byte> datagram) {
  const std::optional<mrc::Decoded> decoded = roster_.encrypts()
                                                  ? unseal(plane, arrival, datagram)
                                                  : decode_plain(plane, arrival, datagram);
  if (!decoded) return std::nullopt;
  if (decoded->verdict == mrc::Verdict::kCorrupt || decoded->verdict == mrc::Verdict::kMalformed)
    return dropped(counters_.garbage);

  // The keys, the queue pair, the address and the port must all belong to one peer.
  const mrc::Frame& frame = decoded->frame;
  const std::optional<int> source = peer_of(frame);
  if (!source) return dropped(counters_.foreign);
  Route& route = roster_.peer(*source).routes[plane];
  std::optional<std::uint32_t> path = path_from(route.ports, arrival.from.port());
  if (!path) route.translated = arrival.from;
  if (path && echoes_entropy(frame.body))
    path = path_from(std::span(roster_.planes()[plane].ports()).first(route.ports.size()),
                     frame.echoed);
  if (!path || route.address != arrival.from.ip()) return dropped(counters_.foreign);
  const auto queue_pair =
      static_cast<std::uint8_t>((frame.destination_qp - roster_.own_keys().first_qp) % kQueuePairs);
  return Received{*source, queue_pair, {plane, *path}, *decoded};
}

std::optional<mrc::Decoded> Framer::unseal(int plane, const Arrival& arrival,
                                           std::span<std::byte> datagram) {
  const std::optional<SealHeader> header = SealHeader::read(datagram);
  if (!header) return dropped(counters_.garbage);
  const std::optional<int> source = peer_of(header->queue_pair);
  if (!source) return dropped(counters_.foreign);
  Peer& peer = roster_.peer(*source);
  const std::optional<std::span<const std::byte>> packet =
      peer.openers[plane].open(*header, datagram);
  if (!packet) return dropped(counters_.unauthentic);

  Route& route = peer.routes[plane];
  const IpAddress from = arrival.from.ip();
  if (from != route.address) {
    // Until a probe is answered, the tag is better proof of where a peer behind NAT is than its
    // card. Later, a copy from elsewhere must not use up the counter of the datagram that it
    // copies.
    if (peer.is_ready() || route.largest_probe > 0 || roster_.directory().map)
      return dropped(counters_.foreign);
    route.address = from;
    for (PathRecord& path : route.paths) path.destination = from;
  }
  if (!peer.openers[plane].admit(*header)) return dropped(counters_.replayed);
  mrc::Decoded decoded = mrc::decode_bare(*packet);
  // One rank's keys do not speak for another's queue pairs.
  if (decoded.frame.destination_qp != header->queue_pair) return dropped(counters_.garbage);
  return decoded;
}

std::optional<mrc::Decoded> Framer::decode_plain(int plane, const Arrival& arrival,
                                                 std::span<const std::byte> datagram) {
  const Plane& own = roster_.planes()[plane];
  const IpAddress& address = own.interface().address;
  const mrc::Decoded decoded = mrc::decode(
      {address.ipv6, arrival.from.ip().bytes, address.bytes, arrival.from.port(), own.ports()[0]},
      datagram);
  if (decoded.verdict != mrc::Verdict::kCorrupt) return decoded;
  // NAT spoils the iCRC, which covers the addresses.
  if (const std::optional<int> source = peer_of(decoded.frame)) {
    Route& route = roster_.peer(*source).routes[plane];
    if (route.address != arrival.from.ip()) route.translated = arrival.from;
  }
  return decoded;
}

std::optional<int> Framer::peer_of(std::uint32_t queue_pair) const {
  const std::uint32_t peer = (queue_pair - roster_.own_keys().first_qp) / kQueuePairs;
  if (peer >= static_cast<std::uint32_t>(roster_.size()) ||
      static_cast<int>(peer) == roster_.rank())
    return std::nullopt;
  return static_cast<int>(peer);
}

std::optional<int> Framer::peer_of(const mrc::Frame& frame) const {
  const Keys& keys = roster_.own_keys();
  if (frame.partition_key != keys.partition_key ||
      (std::holds_alternative<transport::DataHeader>(frame.body) &&
       frame.remote_key != keys.remote_key)) {
    return std::nullopt;
  }
  return peer_of(frame.destination_qp);
}

}  // namespace sennit::comm::udp
