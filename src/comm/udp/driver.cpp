#include "comm/udp/driver.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/failure.h"
#include "core/random.h"

namespace sennit::comm::udp {
namespace {

namespace mrc = transport::mrc;
using transport::DataHeader;
using transport::Packet;

/// A turn sends about this much: little enough to be in cache from its iCRC until it is sent.
constexpr Bytes kBytesInATurn = 240_KiB;

/// Timers wait for the sockets to empty, since what they wait for may be in there; but no longer
/// than this many turns.
constexpr int kMaxTurnsWithoutTimers = 256;

/// Up to here, copying a payload beside its headers costs less than a part of its own would.
constexpr std::size_t kLongestCopied = 2048;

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

/// Whether it travels on, and names, the path of the packet that it answers.
bool echoes_entropy(const mrc::FrameBody& body) {
  return std::holds_alternative<mrc::Sack>(body) || std::holds_alternative<mrc::Nack>(body) ||
         std::holds_alternative<mrc::ProbeReply>(body);
}

std::optional<std::uint32_t> path_from(std::span<const std::uint16_t> ports, std::uint32_t port) {
  const auto found = std::ranges::find(ports, port);
  if (found == ports.end()) return std::nullopt;
  return static_cast<std::uint32_t>(found - ports.begin());
}

transport::ConnectionKey key_of(const Packet& arrived) {
  return {.peer = arrived.source, .queue_pair = arrived.queue_pair};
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

}  // namespace

Driver::Driver(int rank, std::vector<Plane> planes, std::vector<Peer> peers,
               std::optional<Keyring> keyring)
    : rank_(rank),
      keyring_(std::move(keyring)),
      planes_(std::move(planes)),
      peers_(std::move(peers)),
      outboxes_(planes_.size()),
      probe_padding_(Burst::kMaxBytes),
      nic_(*this, rank, static_cast<int>(planes_.size())) {}

Instant Driver::now() const { return Instant(std::chrono::steady_clock::now() - start_); }

Bytes Driver::framing() const {
  return static_cast<Bytes>(mrc::kDataFraming + (keyring_ ? kSealOverhead - mrc::kIcrcSize : 0));
}

void Driver::agree_keys(int peer) {
  Peer& other = peers_[peer];
  if (!other.sealers.empty()) return;
  const std::optional<Keyring::Pair> pair = keyring_->agree(rank_, peer, other.public_key);
  if (!pair) throw Failure(SENNIT_SYSTEM_ERROR, fmt::format("rank {} has no valid key", peer));
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    other.sealers.emplace_back(pair->sending, plane);
    other.openers.emplace_back(pair->receiving, plane);
  }
}

std::unique_ptr<transport::Connection> Driver::connect(transport::NicId self,
                                                       transport::ConnectionKey key) const {
  Peer& peer = peers_[key.peer];
  auto connection = std::make_unique<mrc::Connection>(
      peer.config, self, key, mrc::sockets::routes(peer.config), hash_of(self, key.peer));
  connection->deny_planes(peer.unreachable);
  if (key.queue_pair == kMessageQp) peer.connection = connection.get();
  return connection;
}

void Driver::post(transport::ConnectionKey key, const transport::Write& write) {
  nic_.post(now(), key, write);
}

void Driver::probe(int peer, Entropy path, std::uint16_t payload) {
  Outbox& outbox = outboxes_[path.plane()];
  if (outbox.blocked_socket() < 0)
    outbox.push({peer, kMessageQp, path, mrc::EndpointProbe{payload}});
}

PlaneMask Driver::look_at_links() {
  PlaneMask live = 0;
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    if (planes_[plane].is_up()) live |= plane_bit(plane);
  }
  nic_.set_live_planes(now(), live);
  return live;
}

std::vector<pollfd> Driver::awaited_sockets() const {
  std::vector<pollfd> sockets;
  sockets.reserve(2 * planes_.size() + 1);
  for (std::size_t plane = 0; plane < planes_.size(); ++plane) {
    sockets.push_back({planes_[plane].listener(), POLLIN, 0});
    sockets.push_back({outboxes_[plane].blocked_socket(), POLLOUT, 0});
  }
  return sockets;
}

bool Driver::advance(Memory& memory) {
  // Read first: a timer that falls due later may be waiting for a packet that came later too.
  const bool timer_is_due = nic_.next_timeout() <= now();
  std::vector<pollfd> sockets = awaited_sockets();
  const bool busy = poll(sockets.data(), sockets.size(), 0) > 0;
  bool drained = true;
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    if ((sockets[2 * plane].revents & POLLERR) != 0) handle_refusals(plane);
    if (sockets[2 * plane].revents != 0) drained &= receive(plane, memory);
    if (sockets[2 * plane + 1].revents != 0) outboxes_[plane].unblock();
  }
  if (timer_is_due && (drained || ++timers_put_off_ > kMaxTurnsWithoutTimers)) {
    timers_put_off_ = 0;
    nic_.handle_timeout(now());
    report_completions(memory);
  }
  return transmit(memory) || busy;
}

/// True if it left the socket empty.
bool Driver::receive(int plane, Memory& memory) {
  for (const Arrival& arrival : inbox_.receive(planes_[plane].listener())) {
    const Instant arrived = now();
    std::span<std::byte> left = arrival.bytes;
    do {
      const std::span<std::byte> datagram = left.first(std::min(left.size(), arrival.segment_size));
      handle_datagram(arrived, plane, arrival, datagram, memory);
      left = left.subspan(datagram.size());
    } while (!left.empty());
  }
  return inbox_.drained();
}

void Driver::handle_refusals(int plane) {
  while (const std::optional<SocketAddress> refused = planes_[plane].poll_refusal()) {
    for (Peer& peer : peers_) {
      const Route& route = peer.routes[plane];
      // On a plane that does not work anyway, it is more likely a firewall that speaks.
      peer.refused |= route.ports[0] == refused->port() && route.address == refused->ip() &&
                      !has_plane(peer.unreachable, plane);
    }
  }
}

std::optional<int> Driver::peer_of(std::uint32_t queue_pair) const {
  const std::uint32_t peer = (queue_pair - peers_[rank_].keys.first_qp) / kQueuePairs;
  if (peer >= peers_.size() || static_cast<int>(peer) == rank_) return std::nullopt;
  return static_cast<int>(peer);
}

/// Counts a datagram for which it returns nothing.
std::optional<mrc::Decoded> Driver::unseal(int plane, const Arrival& arrival,
                                           std::span<std::byte> datagram) {
  const auto drop = [](std::uint64_t& counter) {
    ++counter;
    return std::nullopt;
  };
  const std::optional<SealHeader> header = SealHeader::read(datagram);
  if (!header) return drop(counters_.garbage);
  const std::optional<int> peer = peer_of(header->queue_pair);
  if (!peer) return drop(counters_.foreign);
  agree_keys(*peer);
  Opener& opener = peers_[*peer].openers[plane];
  const std::optional<std::span<const std::byte>> packet = opener.open(*header, datagram);
  if (!packet) return drop(counters_.unauthentic);
  // A copy from elsewhere must not use up the counter of the datagram that it copies.
  if (arrival.from.ip() != peers_[*peer].routes[plane].address) return drop(counters_.foreign);
  if (!opener.admit(*header)) return drop(counters_.replayed);
  mrc::Decoded decoded = mrc::decode_bare(*packet);
  // One rank's keys do not speak for another's queue pairs.
  if (decoded.frame.destination_qp != header->queue_pair) return drop(counters_.garbage);
  return decoded;
}

void Driver::handle_datagram(Instant now, int plane, const Arrival& arrival,
                             std::span<std::byte> datagram, Memory& memory) {
  const IpAddress& own = planes_[plane].interface().address;
  const std::optional<mrc::Decoded> decoded =
      keyring_ ? unseal(plane, arrival, datagram)
               : mrc::decode({own.ipv6, arrival.from.ip().bytes, own.bytes, arrival.from.port(),
                              planes_[plane].ports()[0]},
                             datagram);
  if (!decoded) return;
  const auto& [verdict, frame, payload] = *decoded;
  if (verdict == mrc::Verdict::kCorrupt || verdict == mrc::Verdict::kMalformed) {
    ++counters_.garbage;
    return;
  }
  std::optional<Packet> packet = identify(plane, arrival, frame);
  if (!packet) {
    ++counters_.foreign;
    return;
  }

  Peer& peer = peers_[packet->source];
  Route& route = peer.routes[plane];
  peer.heard = true;
  if (const auto* probe = std::get_if<mrc::EndpointProbe>(&frame.body)) {
    if (outboxes_[plane].blocked_socket() >= 0) return;
    return outboxes_[plane].push({static_cast<int>(packet->source), kMessageQp, packet->entropy,
                                  mrc::EndpointProbeReply{probe->id}});
  }
  if (const auto* reply = std::get_if<mrc::EndpointProbeReply>(&frame.body)) {
    route.answered = true;
    route.largest_probe = std::max(route.largest_probe, reply->id);
    return;
  }
  if (!peer.is_discovered) return;
  route.answered |= echoes_entropy(frame.body);
  peer.progressed |= packet->is<mrc::Sack>();
  packet->trimmed = verdict == mrc::Verdict::kTrimmed;
  counters_.trimmed += packet->trimmed ? 1 : 0;
  if (packet->carries_payload()) {
    handle_data(now, *packet, payload, memory);
  } else {
    nic_.handle_packet(now, *packet);
  }
  report_completions(memory);
}

/// Nothing unless the keys, the queue pair, the address and the port all belong to one peer.
std::optional<Packet> Driver::identify(int plane, const Arrival& arrival,
                                       const mrc::Frame& frame) const {
  const Keys& keys = peers_[rank_].keys;
  const std::optional<int> source = peer_of(frame.destination_qp);
  if (frame.partition_key != keys.partition_key || !source ||
      (std::holds_alternative<DataHeader>(frame.body) && frame.remote_key != keys.remote_key)) {
    return std::nullopt;
  }
  const Route& route = peers_[*source].routes[plane];
  std::optional<std::uint32_t> path = path_from(route.ports, arrival.from.port());
  if (path && echoes_entropy(frame.body)) path = path_from(planes_[plane].ports(), frame.echoed);
  if (!path || route.address != arrival.from.ip()) return std::nullopt;

  Packet packet{};
  packet.source = *source;
  packet.destination = rank_;
  packet.entropy = {plane, *path};
  packet.queue_pair =
      static_cast<std::uint8_t>((frame.destination_qp - keys.first_qp) % kQueuePairs);
  packet.marked = arrival.marked;
  if (const auto body = convert_body<transport::PacketBody>(frame.body)) packet.body = *body;
  return packet;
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
  Peer& peer = peers_[packet.source];
  peer.progressed = true;
  peer.record_of(packet.entropy).bytes_received += payload.size();
}

void Driver::report_completions(Memory& memory) {
  while (const std::optional<transport::Completion> completion = nic_.poll_completion())
    memory.handle_completion(*completion);
}

bool Driver::transmit(Memory& memory) {
  PlaneMask free = 0;
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    if (outboxes_[plane].blocked_socket() < 0) free |= plane_bit(plane);
  }
  const Instant sent_at = now();
  Bytes pulled = 0;
  while (pulled < kBytesInATurn) {
    const std::optional<Packet> packet = nic_.poll_transmit(sent_at, free);
    if (!packet) break;
    pulled += packet->wire_size;
    if (const auto* header = std::get_if<DataHeader>(&packet->body))
      peers_[packet->destination].record_of(packet->entropy).bytes_sent += header->payload;
    outboxes_[packet->entropy.plane()].push({static_cast<int>(packet->destination),
                                             packet->queue_pair, packet->entropy,
                                             convert_body<mrc::FrameBody>(packet->body).value()});
  }
  for (std::size_t plane = 0; plane < planes_.size(); ++plane) {
    outboxes_[plane].flush(planes_[plane],
                           [&](const OutgoingPacket& outgoing, std::span<std::byte> room) {
                             return encode(outgoing, room, memory);
                           });
  }
  return pulled > 0;
}

std::optional<Outbox::Encoded> Driver::encode(const OutgoingPacket& outgoing,
                                              std::span<std::byte> room, Memory& memory) {
  std::span<const std::byte> payload;
  if (const auto* header = std::get_if<DataHeader>(&outgoing.body)) {
    const std::optional<const std::byte*> source = memory.source_of(
        {.peer = static_cast<transport::NicId>(outgoing.peer), .queue_pair = outgoing.queue_pair},
        *header);
    if (!source) return std::nullopt;
    payload = {*source, header->payload};
  } else if (const auto* probe = std::get_if<mrc::EndpointProbe>(&outgoing.body);
             probe != nullptr && probe->id > 0) {
    payload =
        std::span(probe_padding_).first(probe->id + mrc::kDataFraming - mrc::kEndpointProbeFraming);
  }

  Peer& peer = peers_[outgoing.peer];
  const Plane& plane = planes_[outgoing.entropy.plane()];
  const Route& route = peer.routes[outgoing.entropy.plane()];
  const auto path = static_cast<int>(outgoing.entropy.path() % plane.ports().size());
  const mrc::Frame frame{
      .partition_key = peer.keys.partition_key,
      .destination_qp = peer.keys.first_qp + rank_ * kQueuePairs + outgoing.queue_pair,
      .source_qp = static_cast<std::uint16_t>(peers_[rank_].keys.first_qp +
                                              outgoing.peer * kQueuePairs + outgoing.queue_pair),
      .remote_key = peer.keys.remote_key,
      .echoed = route.ports[outgoing.entropy.path() % route.ports.size()],
      .body = outgoing.body};
  const SocketAddress to(peer.record_of(outgoing.entropy).destination, route.ports[0]);
  if (keyring_) {
    agree_keys(outgoing.peer);
    const mrc::Framing bare = mrc::encode_bare(frame, payload);
    const std::size_t size = peer.sealers[outgoing.entropy.plane()].seal(
        frame.destination_qp,
        {std::span(bare.head).first(bare.head_size), payload,
         std::span(bare.tail).first(bare.tail_size)},
        room);
    return Outbox::Encoded{{room.first(size)}, path, to};
  }
  // The frame is encoded for the peer's own address, which the last switch restores from uSIDs.
  const mrc::Flow flow{route.address.ipv6, plane.interface().address.bytes, route.address.bytes,
                       plane.ports()[path], route.ports[0]};
  return Outbox::Encoded{stage_plain(mrc::encode(flow, frame, payload), payload, room), path, to};
}

}  // namespace sennit::comm::udp
