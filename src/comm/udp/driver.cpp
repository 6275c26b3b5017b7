#include "comm/udp/driver.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/random.h"

namespace sennit::comm::udp {
namespace {

namespace mrc = transport::mrc;
using transport::DataHeader;
using transport::Packet;

/// A turn sends about this much. Less costs more SACKs, and more keeps what arrives waiting.
constexpr Bytes kBytesInATurn = 500_KiB;

/// Only labels can come before this rank has sent a credit, and no more of them than a first
/// window.
constexpr std::size_t kMaxEarlyPackets = 2 * mrc::sockets::kMaxOpenWrites;

/// Moves a body between the variant of packets and that of frames, if both have its type.
template <class To, class From>
std::optional<To> convert_body(const From& from) {
  return std::visit(
      []<class Body>(const Body& body) -> std::optional<To> {
        if constexpr (std::is_constructible_v<To, std::in_place_type_t<Body>, Body>) return body;
        return std::nullopt;
      },
      from);
}

transport::ConnectionKey key_of(const Packet& arrived) {
  return {.peer = arrived.source, .queue_pair = arrived.queue_pair};
}

std::span<const std::byte> probe_padding(std::uint16_t payload) {
  static std::array<std::byte, Burst::kMaxBytes> zeros;
  return std::span(zeros).first(
      payload == 0 ? 0 : payload + mrc::kDataFraming - mrc::kEndpointProbeFraming);
}

/// The next packet is mostly for the memory that follows this one's. Short packets are too far
/// apart in time for the processor to see a stream in them, so it is told while it works on the
/// iCRC.
template <int ForWriting>
void prefetch_next(const std::byte* bytes, std::size_t size) {
  constexpr std::size_t kLongestPrefetched = 2048;
  if (size > kLongestPrefetched) return;
  for (std::size_t at = size; at < 2 * size; at += 64) __builtin_prefetch(bytes + at, ForWriting);
}

}  // namespace

std::string describe_shared_link(const Roster& roster, int plane, int other_plane) {
  return fmt::format(
      "packets for {} arrive on {}, so two planes share a link. Linux answers ARP on any "
      "interface; on every host run sysctl -w net.ipv4.conf.all.arp_ignore=1 "
      "net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2, and ip neigh flush all",
      roster.plane(plane).interface().name, roster.plane(other_plane).interface().name);
}

Driver::Driver(Roster& roster, Time now)
    : roster_(roster),
      framer_(roster, counters_),
      outboxes_(roster.plane_count()),
      nic_(*this, roster.rank(), roster.plane_count()),
      start_(now - now.time_since_epoch() % kTick),
      now_(instant_of(now)) {}

std::unique_ptr<transport::Connection> Driver::connect(transport::NicId self,
                                                       transport::ConnectionKey key) const {
  Peer& peer = roster_.peer(static_cast<int>(key.peer));
  auto connection = std::make_unique<mrc::Connection>(
      peer.config, self, key, mrc::sockets::routes(peer.config), hash_of(self, key.peer));
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    for (std::uint32_t path = 0; path < peer.routes[plane].paths.size(); ++path) {
      if (!peer.routes[plane].paths[path].is_proved) connection->distrust(now(), {plane, path});
    }
  }
  connection->deny_planes(peer.unreachable | peer.rested);
  if (key.queue_pair == kMessageQp) peer.connection = connection.get();
  return connection;
}

void Driver::post(transport::ConnectionKey key, const transport::Write& write) {
  Peer& peer = roster_.contact(static_cast<int>(key.peer));
  if (peer.is_ready()) return nic_.post(now(), key, write);
  peer.early_writes.emplace_back(key, write);
}

void Driver::open(int peer, Memory& memory) {
  Peer& other = roster_.peer(peer);
  other.stage = Peer::Stage::kReady;
  for (const auto& [key, write] : std::exchange(other.early_writes, {}))
    nic_.post(now(), key, write);
  for (const auto& [packet, payload] : std::exchange(other.early_packets, {}))
    handle_packet(packet, payload, memory);
}

void Driver::probe(int peer, Entropy path, std::uint16_t payload) {
  enqueue_probe({{peer, path, kMessageQp}, mrc::EndpointProbe{payload}});
}

void Driver::punch(int peer) {
  // A firewall sees uSIDs leave and the peer's address arrive, and matches neither with the other.
  if (roster_.directory().map) return;
  const Peer& other = roster_.peer(peer);
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    const Route& route = other.routes[plane];
    if (route.address == roster_.plane(plane).interface().address) continue;
    for (std::uint32_t path = 0; path < route.paths.size(); ++path)
      enqueue_probe({{peer, {plane, path}, kMessageQp, true}, mrc::EndpointProbe{0}});
  }
}

/// Probes are repeated, so none needs to pile up behind a socket that is full.
void Driver::enqueue_probe(const OutgoingPacket& outgoing) {
  const int plane = outgoing.course.entropy.plane();
  if (!roster_.plane(plane).is_blocked() || outboxes_[plane].size() < kMaxEarlyPackets * 8)
    outboxes_[plane].push(outgoing);
}

PlaneMask Driver::look_at_links() {
  PlaneMask live = 0;
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    if (roster_.plane(plane).is_up()) live |= plane_bit(plane);
  }
  nic_.set_live_planes(now(), live);
  return live;
}

void Driver::handle_timeout(Memory& memory) {
  nic_.handle_timeout(now());
  report_completions(memory);
}

void Driver::handle_arrival(int plane, const Arrival& arrival, Memory& memory) {
  Framer::Decoder decoder = framer_.decoder_for(plane, arrival.from);
  int heard = -1;
  Train train;
  for (std::size_t at = 0; at < arrival.bytes.size(); at += arrival.segment_size) {
    const mrc::Decoded decoded = framer_.decode(decoder, arrival.datagram_at(at));
    if (decoded.verdict != mrc::Verdict::kSound && decoded.verdict != mrc::Verdict::kTrimmed)
      continue;
    if (extend(train, decoded, arrival.marked)) continue;
    end(train, memory);
    Framer::Origin origin{};
    if (!framer_.find_origin(decoder, decoded.frame, origin)) continue;
    if (std::exchange(heard, origin.peer) != origin.peer) {
      Peer& peer = roster_.contact(heard);
      peer.heard = peer.was_ever_heard = true;
      check_link(plane, arrival, peer.routes[plane]);
    }
    train = {origin, decoded.frame, handle_frame(origin, decoded, arrival.marked, memory)};
  }
  end(train, memory);
}

bool Driver::extend(Train& train, const mrc::Decoded& decoded, bool marked) {
  const mrc::Frame& frame = decoded.frame;
  const auto* header = std::get_if<DataHeader>(&frame.body);
  if (train.target == nullptr || header == nullptr || header->last || header->resend ||
      decoded.verdict != mrc::Verdict::kSound ||
      frame.destination_qp != train.first.destination_qp ||
      frame.partition_key != train.first.partition_key ||
      frame.remote_key != train.first.remote_key ||
      (header->address ^ std::get<DataHeader>(train.first.body).address) >> Memory::kOffsetBits !=
          0 ||
      Memory::offset_in(header->address) + header->payload > train.target->size) {
    return false;
  }
  Peer& peer = roster_.peer(train.origin.peer);
  train.is_unanswered = true;
  counters_.marked += marked ? 1 : 0;
  if (peer.connection->receive(now_, *header, train.origin.entropy, marked)) {
    place(*train.target, *header, decoded.payload, peer.record_of(train.origin.entropy));
  } else {
    ++counters_.duplicates;
  }
  return true;
}

void Driver::end(Train& train, Memory& memory) {
  train.target = nullptr;
  if (!std::exchange(train.is_unanswered, false)) return;
  mrc::Connection& connection = *roster_.peer(train.origin.peer).connection;
  nic_.work_on(now_, connection,
               [&](transport::Effects& effects) { connection.answer(now_, effects); });
  report_completions(memory);
}

const Target* Driver::handle_frame(const Framer::Origin& origin, const mrc::Decoded& decoded,
                                   bool marked, Memory& memory) {
  const mrc::FrameBody& body = decoded.frame.body;
  Peer& peer = roster_.peer(origin.peer);
  Route& route = peer.routes[origin.entropy.plane()];
  Packet packet{.source = static_cast<transport::NicId>(origin.peer),
                .destination = static_cast<transport::NicId>(roster_.rank()),
                .entropy = origin.entropy,
                .queue_pair = origin.queue_pair,
                .marked = marked,
                .trimmed = decoded.verdict == mrc::Verdict::kTrimmed};
  if (const auto* data = std::get_if<DataHeader>(&body)) {
    packet.body = *data;
  } else if (const auto* probe = std::get_if<mrc::EndpointProbe>(&body)) {
    enqueue_probe({{origin.peer, origin.entropy, kMessageQp}, mrc::EndpointProbeReply{probe->id}});
    return nullptr;
  } else if (const auto* reply = std::get_if<mrc::EndpointProbeReply>(&body)) {
    route.answered = peer.record_of(origin.entropy).is_proved = true;
    route.largest_probe = std::max(route.largest_probe, reply->id);
    if (reply->id < kMinPayload && reply->id > route.latest_tiny) {
      route.latest_tiny = reply->id;
      route.latest_tiny_at = now_;
    }
    return nullptr;
  } else {
    packet.body = convert_body<transport::PacketBody>(body).value();
    route.answered |= peer.is_ready() && echoes_entropy(body);
  }
  if (peer.is_ready()) return handle_packet(packet, decoded.payload, memory);
  // The peer's path discovery has ended before this rank's.
  if (peer.early_packets.size() < kMaxEarlyPackets)
    peer.early_packets.push_back({packet, {decoded.payload.begin(), decoded.payload.end()}});
  return nullptr;
}

void Driver::check_link(int plane, const Arrival& arrival, Route& route) {
  const Interface& own = roster_.plane(plane).interface();
  if (arrival.link == 0 || arrival.link == own.index || route.address == own.address) return;
  for (int other = 0; other < roster_.plane_count(); ++other) {
    if (roster_.plane(other).interface().index != arrival.link) continue;
    route.strays_onto = other;
    if (!has_plane(logged_strays_, plane))
      roster_.directory().log.warn(describe_shared_link(roster_, plane, other));
    logged_strays_ |= plane_bit(plane);
  }
}

const Target* Driver::handle_packet(const Packet& packet, std::span<const std::byte> payload,
                                    Memory& memory) {
  const Target* target = nullptr;
  if (packet.carries_payload()) {
    target = handle_data(packet, payload, memory);
  } else {
    roster_.peer(static_cast<int>(packet.source)).progressed |= packet.is<mrc::Sack>();
    counters_.trimmed += packet.trimmed ? 1 : 0;
    nic_.handle_packet(now_, packet);
  }
  // A completion may hand the target back.
  return report_completions(memory) ? nullptr : target;
}

const Target* Driver::handle_data(const Packet& packet, std::span<const std::byte> payload,
                                  Memory& memory) {
  const auto& header = std::get<DataHeader>(packet.body);
  const Target* target = memory.target_of(key_of(packet), header);
  if (target == nullptr) {
    // A duplicate's buffer may have been handed back, but its sender still needs an answer.
    const auto* connection = static_cast<const mrc::Connection*>(nic_.find(key_of(packet)));
    if (connection == nullptr || !connection->receiver().holds(header.psn)) {
      ++counters_.out_of_bounds;
      return nullptr;
    }
  }
  counters_.marked += packet.marked ? 1 : 0;
  if (!nic_.handle_packet(now_, packet)) {
    ++counters_.duplicates;
    return nullptr;
  }
  Peer& peer = roster_.peer(static_cast<int>(packet.source));
  peer.progressed = true;
  place(*target, header, payload, peer.record_of(packet.entropy));
  return !header.last && packet.queue_pair == kMessageQp ? target : nullptr;
}

void Driver::place(const Target& target, const DataHeader& header,
                   std::span<const std::byte> payload, PathRecord& record) {
  const std::size_t offset = Memory::offset_in(header.address);
  target.place(offset, payload);
  record.bytes_received += payload.size();
  if (header.last) return;
  prefetch_next<1>(target.data + offset, payload.size());
  if (target.sum && target.sum->own != target.data)
    prefetch_next<0>(target.sum->own + offset, payload.size());
}

bool Driver::report_completions(Memory& memory) {
  bool any = false;
  for (; const std::optional<transport::Completion> completion = nic_.poll_completion(); any = true)
    memory.handle_completion(*completion);
  return any;
}

bool Driver::transmit(Memory& memory) {
  const bool pulled = pull_packets();
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    if (outboxes_[plane].size() == 0) continue;
    Framer::Encoder encoder;
    outboxes_[plane].flush(roster_.plane(plane),
                           [&](const OutgoingPacket& outgoing, std::span<std::byte> room) {
                             return encode(encoder, outgoing, room, memory);
                           });
  }
  return pulled;
}

/// The NIC gives connections a packet each in turn. Here each finishes its burst first, since every
/// part of one costs a system call at both ends.
bool Driver::pull_packets() {
  PlaneMask free = 0;
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    if (!roster_.plane(plane).is_blocked()) free |= plane_bit(plane);
  }
  Bytes pulled = 0;
  while (pulled < kBytesInATurn) {
    const std::optional<Packet> packet = nic_.poll_transmit(now_, free);
    if (!packet) break;
    pulled += packet->wire_size;
    enqueue(*packet);
    if (!packet->is<DataHeader>() || packet->queue_pair != kMessageQp) continue;
    mrc::Connection& connection = *roster_.peer(static_cast<int>(packet->destination)).connection;
    nic_.work_on(now_, connection, [&](transport::Effects&) {
      while (connection.sender().can_extend_burst()) {
        const Packet next = connection.transmit(now_, connection.sender().ready_planes() & free);
        pulled += next.wire_size;
        enqueue(next);
      }
    });
  }
  return pulled > 0;
}

void Driver::enqueue(const Packet& packet) {
  const Course course{static_cast<int>(packet.destination), packet.entropy, packet.queue_pair};
  Outbox& outbox = outboxes_[packet.entropy.plane()];
  if (const auto* header = std::get_if<DataHeader>(&packet.body)) {
    roster_.peer(course.peer).record_of(packet.entropy).bytes_sent += header->payload;
    return outbox.push_data(course, *header);
  }
  OutgoingPacket outgoing{course, convert_body<mrc::FrameBody>(packet.body).value()};
  if (packet.is<mrc::ProbeReply>()) {
    const transport::Connection* connection =
        nic_.find({.peer = packet.destination, .queue_pair = packet.queue_pair});
    outgoing.cumulative = static_cast<const mrc::Connection*>(connection)->receiver().cumulative();
  }
  packet.is<mrc::Sack>() ? outbox.push_sack(outgoing) : outbox.push(outgoing);
}

Outbox::Encoded Driver::encode(Framer::Encoder& encoder, const OutgoingPacket& outgoing,
                               std::span<std::byte> room, Memory& memory) {
  if (outgoing.course != encoder.course) framer_.aim(encoder, outgoing.course);
  encoder.frame.body = outgoing.body;
  encoder.frame.cumulative = outgoing.cumulative;
  std::span<const std::byte> payload;
  if (const auto* header = std::get_if<DataHeader>(&outgoing.body)) {
    const std::optional<Memory::Source> source =
        memory.source_of({.peer = static_cast<transport::NicId>(outgoing.course.peer),
                          .queue_pair = outgoing.course.queue_pair},
                         *header);
    if (!source) return {};
    payload = {source->payload, header->payload};
    if (!header->last && encoder.sealer != nullptr)
      prefetch_next<0>(payload.data(), payload.size());
    if (!source->awaits_sack) std::get<DataHeader>(encoder.frame.body).ack_request = false;
  } else if (const auto* probe = std::get_if<mrc::EndpointProbe>(&outgoing.body)) {
    payload = probe_padding(probe->id);
  }
  return Framer::encode(encoder, payload, room);
}

}  // namespace sennit::comm::udp
