#pragma once

#include <vector>

#include "comm/udp/framer.h"
#include "comm/udp/target.h"
#include "transport/nic.h"

namespace sennit::comm::udp {

/// The memory that writes come from and go to, and whoever hears of their completion.
class Memory {
 public:
  struct Source {
    const std::byte* payload;
    /// If not, the packet asks for no SACK, and gets the delayed one.
    bool awaits_sack;
  };

  virtual ~Memory() = default;

  /// Where a packet's payload is, as it is sent. Nothing if its write is over or was abandoned.
  virtual std::optional<Source> source_of(transport::ConnectionKey key,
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
  using Time = std::chrono::steady_clock::time_point;

  /// Every driver's clock starts on a multiple of this, so idle ones can wake up together.
  static constexpr std::chrono::milliseconds kTick{50};

  explicit Driver(Roster& roster);

  [[nodiscard]] Roster& roster() const { return roster_; }
  [[nodiscard]] const sennit_counters& counters() const { return counters_; }
  [[nodiscard]] Bytes framing() const { return framer_.framing(); }

  [[nodiscard]] Instant now() const { return instant_of(std::chrono::steady_clock::now()); }
  [[nodiscard]] Instant instant_of(Time time) const {
    return Instant(std::max(time, start_) - start_);
  }
  [[nodiscard]] Time time_of(Instant instant) const {
    return start_ + std::chrono::ceil<Time::duration>(instant.time_since_epoch());
  }

  /// The write waits if the peer is not ready.
  void post(transport::ConnectionKey key, const transport::Write& write);

  /// Path discovery has configured the peer, so what has waited for that goes ahead.
  void open(int peer, Memory& memory);

  /// Sends an endpoint probe, as long as a data packet of `payload` bytes unless that is 0.
  void probe(int peer, Entropy path, std::uint16_t payload);

  /// Sends a probe against the direction of each of the peer's paths. A stateful firewall or NAT on
  /// this side then takes the peer's packets for replies (UDP hole punching).
  void punch(int peer);

  /// Reads which interfaces are up.
  PlaneMask look_at_links();

  void handle_datagram(Instant now, int plane, const Arrival& arrival,
                       std::span<std::byte> datagram, Memory& memory);
  void handle_timeout(Memory& memory);
  [[nodiscard]] Instant next_timeout() const { return nic_.next_timeout(); }

  /// Sends a little. False if there was nothing to send.
  bool transmit(Memory& memory);

 private:
  [[nodiscard]] std::unique_ptr<transport::Connection> connect(
      transport::NicId self, transport::ConnectionKey key) const override;

  void check_link(int plane, const Arrival& arrival, Route& route);
  void handle_packet(Instant now, const transport::Packet& packet,
                     std::span<const std::byte> payload, Memory& memory);
  void handle_data(Instant now, const transport::Packet& packet, std::span<const std::byte> payload,
                   Memory& memory);
  void enqueue(const transport::Packet& packet);
  void enqueue_probe(const OutgoingPacket& outgoing);
  [[nodiscard]] std::optional<Outbox::Encoded> encode(OutgoingPacket outgoing,
                                                      std::span<std::byte> room, Memory& memory);
  void report_completions(Memory& memory);

  Roster& roster_;
  sennit_counters counters_{sizeof counters_};
  Framer framer_;
  std::vector<Outbox> outboxes_;
  transport::Nic nic_;
  Time start_;
  PlaneMask logged_strays_ = 0;
};

/// What is wrong, and what mends it, if one plane's packets come in by another's link.
std::string describe_shared_link(const Roster& roster, int plane, int other_plane);

}  // namespace sennit::comm::udp
