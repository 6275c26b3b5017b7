#include "comm/udp/driver.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/random.h"

namespace sennit::comm::udp {
namespace {

namespace mrc = transport::mrc;
using transport::DataHeader;
using transport::Packet;

/// A turn sends about this much: little enough to be in cache from its iCRC until it is sent.
constexpr Bytes kBytesInATurn = 240_KiB;

/// Only labels and credits can come before this rank has sent a credit, and each is a packet or
/// two.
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

Driver::Time latest_tick() {
  const Driver::Time now = std::chrono::steady_clock::now();
  return now - now.time_since_epoch() % Driver::kTick;
}

}  // namespace

std::string describe_shared_link(const Roster& roster, int plane, int other_plane) {
  return fmt::format(
      "packets for {} arrive on {}, so two planes share a link. Linux answers ARP on any "
      "interface; on every host run sysctl -w net.ipv4.conf.all.arp_ignore=1 "
      "net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2, and ip neigh flush all",
      roster.planes()[plane].interface().name, roster.planes()[other_plane].interface().name);
}

Driver::Driver(Roster& roster)
    : roster_(roster),
      framer_(roster, counters_),
      outboxes_(roster.planes().size()),
      nic_(*this, roster.rank(), roster.plane_count()),
      start_(latest_tick()) {}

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
    handle_packet(now(), packet, payload, memory);
}

void Driver::probe(int peer, Entropy path, std::uint16_t payload) {
  enqueue_probe({peer, kMessageQp, path, mrc::EndpointProbe{payload}});
}

void Driver::punch(int peer) {
  // A firewall sees uSIDs leave and the peer's address arrive, and matches neither with the other.
  if (roster_.directory().map) return;
  const Peer& other = roster_.peer(peer);
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    const Route& route = other.routes[plane];
    if (route.address == roster_.planes()[plane].interface().address) continue;
    for (std::uint32_t path = 0; path < route.paths.size(); ++path)
      enqueue_probe({peer, kMessageQp, {plane, path}, mrc::EndpointProbe{0}, true});
  }
}

/// Probes are repeated, so none needs to pile up behind a socket that is full.
void Driver::enqueue_probe(const OutgoingPacket& outgoing) {
  const int plane = outgoing.entropy.plane();
  if (roster_.planes()[plane].blocked_socket() < 0 ||
      outboxes_[plane].size() < kMaxEarlyPackets * 8)
    outboxes_[plane].push(outgoing);
}

PlaneMask Driver::look_at_links() {
  PlaneMask live = 0;
  for (int plane = 0; plane < roster_.plane_count(); ++plane) {
    if (roster_.planes()[plane].is_up()) live |= plane_bit(plane);
  }
  nic_.set_live_planes(now(), live);
  return live;
}

void Driver::handle_timeout(Memory& memory) {
  nic_.handle_timeout(now());
  report_completions(memory);
}

void Driver::handle_datagram(Instant now, int plane, const Arrival& arrival,
                             std::span<std::byte> datagram, Memory& memory) {
  const std::optional<Framer::Received> received = framer_.decode(plane, arrival, datagram);
  if (!received) return;
  const auto& [verdict, frame, payload] = received->decoded;
  Peer& peer = roster_.contact(received->peer);
  Route& route = peer.routes[plane];
  peer.heard = peer.was_ever_heard = true;
  check_link(plane, arrival, route);
  if (const auto* probe = std::get_if<mrc::EndpointProbe>(&frame.body))
    return enqueue_probe(
        {received->peer, kMessageQp, received->entropy, mrc::EndpointProbeReply{probe->id}});
  if (const auto* reply = std::get_if<mrc::EndpointProbeReply>(&frame.body)) {
    route.answered = peer.record_of(received->entropy).is_proved = true;
    route.largest_probe = std::max(route.largest_probe, reply->id);
    return;
  }

  Packet packet{};
  packet.source = received->peer;
  packet.destination = roster_.rank();
  packet.entropy = received->entropy;
  packet.queue_pair = received->queue_pair;
  packet.marked = arrival.marked;
  packet.trimmed = verdict == mrc::Verdict::kTrimmed;
  packet.body = convert_body<transport::PacketBody>(frame.body).value();
  if (peer.is_ready()) {
    route.answered |= echoes_entropy(frame.body);
    handle_packet(now, packet, payload, memory);
  } else if (peer.early_packets.size() < kMaxEarlyPackets) {
    // The peer's path discovery has ended before this rank's.
    peer.early_packets.push_back({packet, {payload.begin(), payload.end()}});
  }
}

void Driver::check_link(int plane, const Arrival& arrival, Route& route) {
  const std::span<const Plane> planes = roster_.planes();
  if (arrival.link == 0 || arrival.link == planes[plane].interface().index ||
      route.address == planes[plane].interface().address) {
    return;
  }
  for (int other = 0; other < std::ssize(planes); ++other) {
    if (planes[other].interface().index != arrival.link) continue;
    route.strays_onto = other;
    if (!has_plane(logged_strays_, plane))
      roster_.directory().log.warn(describe_shared_link(roster_, plane, other));
    logged_strays_ |= plane_bit(plane);
  }
}

void Driver::handle_packet(Instant now, const Packet& packet, std::span<const std::byte> payload,
                           Memory& memory) {
  roster_.peer(static_cast<int>(packet.source)).progressed |= packet.is<mrc::Sack>();
  counters_.trimmed += packet.trimmed ? 1 : 0;
  if (packet.carries_payload()) {
    handle_data(now, packet, payload, memory);
  } else {
    nic_.handle_packet(now, packet);
  }
  report_completions(memory);
}

void Driver::handle_data(Instant now, const Packet& packet, std::span<const std::byte> payload,
                         Memory& memory) {
  const auto& header = std::get<DataHeader>(packet.body);
  const std::optional<Target> target = memory.target_of(key_of(packet), header);
  if (!target) {
    // A duplicate's buffer may have been handed back, but its sender still needs an answer.
    const auto* connection = static_cast<const mrc::Connection*>(nic_.find(key_of(packet)));
    if (connection == nullptr || !connection->receiver().holds(header.psn)) {
      ++counters_.out_of_bounds;
      return;
    }
  }
  counters_.marked += packet.marked ? 1 : 0;
  if (!nic_.handle_packet(now, packet)) {
    ++counters_.duplicates;
    return;
  }
  target->place(payload);
  Peer& peer = roster_.peer(static_cast<int>(packet.source));
  peer.progressed = true;
  peer.record_of(packet.entropy).bytes_received += payload.size();
}

void Driver::report_completions(Memory& memory) {
  while (const std::optional<transport::Completion> completion = nic_.poll_completion())
    memory.handle_completion(*completion);
}

bool Driver::transmit(Memory& memory) {
  const std::span<Plane> planes = roster_.planes();
  PlaneMask free = 0;
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    if (planes[plane].blocked_socket() < 0) free |= plane_bit(plane);
  }
  const Instant sent_at = now();
  Bytes pulled = 0;
  while (pulled < kBytesInATurn) {
    const std::optional<Packet> packet = nic_.poll_transmit(sent_at, free);
    if (!packet) break;
    pulled += packet->wire_size;
    enqueue(*packet);
  }
  for (std::size_t plane = 0; plane < planes.size(); ++plane) {
    outboxes_[plane].flush(planes[plane],
                           [&](const OutgoingPacket& outgoing, std::span<std::byte> room) {
                             return encode(outgoing, room, memory);
                           });
  }
  return pulled > 0;
}

void Driver::enqueue(const Packet& packet) {
  OutgoingPacket outgoing{static_cast<int>(packet.destination), packet.queue_pair, packet.entropy,
                          convert_body<mrc::FrameBody>(packet.body).value()};
  if (const auto* header = std::get_if<DataHeader>(&packet.body)) {
    roster_.peer(outgoing.peer).record_of(packet.entropy).bytes_sent += header->payload;
  } else if (packet.is<mrc::ProbeReply>()) {
    const transport::Connection* connection =
        nic_.find({.peer = packet.destination, .queue_pair = packet.queue_pair});
    outgoing.cumulative = static_cast<const mrc::Connection*>(connection)->receiver().cumulative();
  }
  outboxes_[packet.entropy.plane()].push(outgoing);
}

std::optional<Outbox::Encoded> Driver::encode(OutgoingPacket outgoing, std::span<std::byte> room,
                                              Memory& memory) {
  std::span<const std::byte> payload;
  if (auto* header = std::get_if<DataHeader>(&outgoing.body)) {
    const std::optional<Memory::Source> source = memory.source_of(
        {.peer = static_cast<transport::NicId>(outgoing.peer), .queue_pair = outgoing.queue_pair},
        *header);
    if (!source) return std::nullopt;
    payload = {source->payload, header->payload};
    if (!source->awaits_sack) header->ack_request = false;
  } else if (const auto* probe = std::get_if<mrc::EndpointProbe>(&outgoing.body)) {
    payload = probe_padding(probe->id);
  }
  return framer_.encode(outgoing, payload, room);
}

}  // namespace sennit::comm::udp
