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

void Framer::aim(Encoder& encoder, const Course& course) {
  Peer& peer = roster_.peer(course.peer);
  const Plane& plane = roster_.plane(course.entropy.plane());
  const Route& route = peer.routes[course.entropy.plane()];
  const auto number = static_cast<int>(course.entropy.path() % route.ports.size());
  encoder.course = course;
  encoder.path = course.is_reversed ? 0 : number;
  encoder.to = {route.paths[number].destination, route.ports[course.is_reversed ? number : 0]};
  encoder.frame = {
      .partition_key = peer.keys.partition_key,
      .destination_qp = peer.keys.first_qp + roster_.rank() * kQueuePairs + course.queue_pair,
      .source_qp = static_cast<std::uint16_t>(roster_.own_keys().first_qp +
                                              course.peer * kQueuePairs + course.queue_pair),
      .remote_key = peer.keys.remote_key,
      .echoed = route.ports[number]};
  if (roster_.encrypts()) encoder.sealer = &peer.sealers[course.entropy.plane()];
  // The frame is encoded for the peer's own address, which the last switch restores from uSIDs.
  encoder.codec =
      mrc::FlowCodec({route.address.ipv6, plane.interface().address.bytes, route.address.bytes,
                      plane.ports()[encoder.path], encoder.to.port()});
}

Outbox::Encoded Framer::encode(Encoder& encoder, std::span<const std::byte> payload,
                               std::span<std::byte> room) {
  Outbox::Encoded encoded{.path = encoder.path, .to = &encoder.to};
  if (encoder.sealer != nullptr) {
    const std::size_t head =
        mrc::write_headers(encoder.frame, payload.size(), &room[SealHeader::kSize]);
    encoded.head = encoder.sealer->seal(encoder.frame.destination_qp, head, payload, room);
  } else if (payload.size() <= kLongestCopied) {
    encoded.head = encoder.codec.encode_into(encoder.frame, payload, room.data());
  } else {
    const mrc::Framing framing = encoder.codec.encode(encoder.frame, payload);
    std::copy_n(framing.tail.data(), framing.tail_size,
                std::copy_n(framing.head.data(), framing.head_size, room.data()));
    encoded.head = framing.head_size;
    encoded.payload = payload;
    encoded.tail = framing.tail_size;
  }
  return encoded;
}

Framer::Decoder Framer::decoder_for(int plane, const SocketAddress& from) const {
  const Plane& own = roster_.plane(plane);
  const IpAddress& address = own.interface().address;
  return {
      plane, from,
      mrc::FlowCodec({address.ipv6, from.ip().bytes, address.bytes, from.port(), own.ports()[0]})};
}

mrc::Decoded Framer::decode(Decoder& decoder, std::span<std::byte> datagram) {
  return roster_.encrypts() ? decode_sealed(decoder, datagram) : decode_plain(decoder, datagram);
}

/// The keys, the queue pair, the address and the port must all belong to one peer.
bool Framer::find_origin(Decoder& decoder, const mrc::Frame& frame, Origin& origin) {
  const auto foreign = [&] {
    ++counters_.foreign;
    return false;
  };
  origin.peer = peer_of(frame);
  if (origin.peer < 0) return foreign();
  if (origin.peer != decoder.peer) {
    Route& route = roster_.peer(origin.peer).routes[decoder.plane];
    const std::optional<std::uint32_t> path = path_from(route.ports, decoder.from.port());
    if (!path) route.translated = decoder.from;
    if (!path || route.address != decoder.from.ip()) return foreign();
    decoder.peer = origin.peer;
    decoder.path = *path;
  }
  origin.entropy = {decoder.plane, decoder.path};
  origin.queue_pair =
      static_cast<std::uint8_t>((frame.destination_qp - roster_.own_keys().first_qp) % kQueuePairs);
  if (!echoes_entropy(frame.body)) return true;
  const std::optional<std::uint32_t> echoed =
      path_from(std::span(roster_.plane(decoder.plane).ports()).first(roster_.directory().paths),
                frame.echoed);
  if (!echoed) return foreign();
  origin.entropy = {decoder.plane, *echoed};
  return true;
}

std::optional<std::span<const std::byte>> Framer::unseal(const Decoder& decoder,
                                                         std::span<std::byte> datagram) {
  const std::optional<SealHeader> header = SealHeader::read(datagram);
  if (!header) return dropped(counters_.garbage);
  const int source = peer_of(header->queue_pair);
  if (source < 0) return dropped(counters_.foreign);
  Peer& peer = roster_.peer(source);
  Opener& opener = peer.openers[decoder.plane];
  const std::optional<std::span<const std::byte>> packet = opener.open(*header, datagram);
  if (!packet) return dropped(counters_.unauthentic);

  Route& route = peer.routes[decoder.plane];
  if (source != decoder.peer && decoder.from.ip() != route.address) {
    // Until a probe is answered, the tag is better proof of where a peer behind NAT is than its
    // card. Later, a copy from elsewhere must not use up the counter of the datagram that it
    // copies.
    if (peer.is_ready() || route.largest_probe > 0 || roster_.directory().map)
      return dropped(counters_.foreign);
    route.address = decoder.from.ip();
    for (PathRecord& path : route.paths) path.destination = route.address;
  }
  if (!opener.admit(*header)) return dropped(counters_.replayed);
  return packet;
}

mrc::Decoded Framer::decode_sealed(const Decoder& decoder, std::span<std::byte> datagram) {
  const std::optional<std::span<const std::byte>> packet = unseal(decoder, datagram);
  mrc::Decoded decoded = mrc::decode_bare(packet.value_or(std::span<const std::byte>()));
  // One rank's keys do not speak for another's queue pairs.
  if (packet && (decoded.verdict != mrc::Verdict::kSound ||
                 decoded.frame.destination_qp != destination_qp(datagram))) {
    ++counters_.garbage;
    decoded.verdict = mrc::Verdict::kMalformed;
  }
  return decoded;
}

mrc::Decoded Framer::decode_plain(Decoder& decoder, std::span<const std::byte> datagram) {
  mrc::Decoded decoded = decoder.codec.decode(datagram);
  if (decoded.verdict == mrc::Verdict::kMalformed) ++counters_.garbage;
  if (decoded.verdict != mrc::Verdict::kCorrupt) return decoded;
  ++counters_.garbage;
  // NAT spoils the iCRC, which covers the addresses.
  if (const int source = peer_of(decoded.frame); source >= 0) {
    Route& route = roster_.peer(source).routes[decoder.plane];
    if (route.address != decoder.from.ip()) route.translated = decoder.from;
  }
  return decoded;
}

int Framer::peer_of(std::uint32_t queue_pair) const {
  const std::uint32_t number = (queue_pair - roster_.own_keys().first_qp) / kQueuePairs;
  const auto peer = static_cast<int>(number);
  return peer < roster_.size() && peer != roster_.rank() && roster_.knows(peer) ? peer : -1;
}

int Framer::peer_of(const mrc::Frame& frame) const {
  const Keys& keys = roster_.own_keys();
  if (frame.partition_key != keys.partition_key ||
      (std::holds_alternative<transport::DataHeader>(frame.body) &&
       frame.remote_key != keys.remote_key)) {
    return -1;
  }
  return peer_of(frame.destination_qp);
}

}  // namespace sennit::comm::udp
