#pragma once

#include <vector>

#include <poll.h>
#include <sennit/sennit.h>

#include "comm/udp/outbox.h"
#include "comm/udp/peer.h"
#include "comm/udp/target.h"
#include "transport/nic.h"

namespace sennit::comm::udp {

/// The memory that writes come from and go to, and whoever hears of their completion.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Where a packet's payload is. Nothing if its write is over or was abandoned.
  virtual std::optional<const std::byte*> source_of(transport::ConnectionKey key,
                                                    const transport::DataHeader& header) = 0;

  /// Where a packet's payload goes. Nothing unless all of it lies in memory that awaits it.
  virtual std::optional<Target> target_of(transport::ConnectionKey key,
                                          const transport::DataHeader& header) = 0;

  virtual void handle_completion(const transport::Completion& completion) = 0;
};

/// The real runtime's driver for `transport`, as sim/packet/host.h is the simulator's. It supplies
/// sockets and a clock. No call waits, and one thread calls at a time.
class Driver final : private transport::Protocol {
 public:
  /// `peers` has an entry for every rank; this rank's own holds its keys. With no keyring,
  /// datagrams are MRC's plain ones.
  Driver(int rank, std::vector<Plane> planes, std::vector<Peer> peers,
         std::optional<Keyring> keyring);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::span<Peer> peers() { return peers_; }
  [[nodiscard]] std::span<const Plane> planes() const { return planes_; }
  [[nodiscard]] const sennit_counters& counters() const { return counters_; }
  [[nodiscard]] Instant now() const;

  /// The most that a datagram adds to a data packet's payload.
  [[nodiscard]] Bytes framing() const;

  void post(transport::ConnectionKey key, const transport::Write& write);

  /// Sends an endpoint probe, as long as a data packet of `payload` bytes unless that is 0.
  void probe(int peer, Entropy path, std::uint16_t payload);

  /// Reads which interfaces are up.
  PlaneMask look_at_links();

  /// Receives, runs timers and sends, a little of each. False if there was nothing to do.
  bool advance(Memory& memory);

  /// Sends a little. False if there was nothing to send.
  bool transmit(Memory& memory);

  /// When advance() says false, nothing happens until one of these is ready, or until the timeout.
  [[nodiscard]] std::vector<pollfd> awaited_sockets() const;
  [[nodiscard]] Instant next_timeout() const { return nic_.next_timeout(); }

 private:
  [[nodiscard]] std::unique_ptr<transport::Connection> connect(
      transport::NicId self, transport::ConnectionKey key) const override;

  bool receive(int plane, Memory& memory);
  void handle_refusals(int plane);
  void handle_datagram(Instant now, int plane, const Arrival& arrival,
                       std::span<std::byte> datagram, Memory& memory);
  std::optional<transport::mrc::Decoded> unseal(int plane, const Arrival& arrival,
                                                std::span<std::byte> datagram);
  [[nodiscard]] std::optional<int> peer_of(std::uint32_t queue_pair) const;
  void agree_keys(int peer);
  [[nodiscard]] std::optional<transport::Packet> identify(int plane, const Arrival& arrival,
                                                          const transport::mrc::Frame& frame) const;
  void handle_data(Instant now, const transport::Packet& packet, std::span<const std::byte> payload,
                   Memory& memory);
  [[nodiscard]] std::optional<Outbox::Encoded> encode(const OutgoingPacket& outgoing,
                                                      std::span<std::byte> room, Memory& memory);
  void report_completions(Memory& memory);

  int rank_;
  std::optional<Keyring> keyring_;
  std::vector<Plane> planes_;
  mutable std::vector<Peer> peers_;  // Each is told of its connection as that is made.
  std::vector<Outbox> outboxes_;
  std::vector<std::byte> probe_padding_;
  Inbox inbox_;
  transport::Nic nic_;
  sennit_counters counters_{sizeof counters_};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int timers_put_off_ = 0;
};

}  // namespace sennit::comm::udp
