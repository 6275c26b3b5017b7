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

  /// The low bits of a write's address are an offset, and the rest are the Memory's own.
  static constexpr int kOffsetBits = 38;
  static constexpr std::uint64_t offset_in(std::uint64_t address) {
    return address % (std::uint64_t{1} << kOffsetBits);
  }

  virtual ~Memory() = default;

  /// Where a packet's payload is, as it is sent. Nothing if its write is over or was abandoned.
  virtual std::optional<Source> source_of(transport::ConnectionKey key,
                                          const transport::DataHeader& header) = 0;

  /// What a packet's payload goes into, at the offset in its address. Null unless all of it lies in
  /// memory that awaits it.
  virtual const Target* target_of(transport::ConnectionKey key,
                                  const transport::DataHeader& header) = 0;

  virtual void handle_completion(const transport::Completion& completion) = 0;
};

/// The real runtime's driver for `transport`, as sim/packet/host.h is the simulator's. It moves
/// packets to and from the planes. No call waits, and one thread calls at a time.
class Driver final : private transport::Protocol {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Every driver's clock starts on a multiple of this, so idle ones can wake up together.
  static constexpr std::chrono::milliseconds kTick{50};

  Driver(Roster& roster, Time now);

  [[nodiscard]] Roster& roster() const { return roster_; }
  [[nodiscard]] sennit_counters& counters() { return counters_; }
  [[nodiscard]] Bytes framing() const { return framer_.framing(); }

  /// It reads no clock, and takes this for the time until it is told another.
  void set_time(Time time) { now_ = std::max(now_, instant_of(time)); }
  [[nodiscard]] Instant now() const { return now_; }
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

  void handle_arrival(int plane, const Arrival& arrival, Memory& memory);
  void handle_timeout(Memory& memory);
  [[nodiscard]] Instant next_timeout() const { return nic_.next_timeout(); }

  /// Sends a little. False if there was nothing to send.
  bool transmit(Memory& memory);

 private:
  /// Data packets in a row from one path, for one message. Most of an arrival is that, and all but
  /// the first of them need only be placed, and answered together.
  struct Train {
    Framer::Origin origin{};
    transport::mrc::Frame first;
    /// Null if there is no train.
    const Target* target = nullptr;
    bool is_unanswered = false;
  };

  [[nodiscard]] std::unique_ptr<transport::Connection> connect(
      transport::NicId self, transport::ConnectionKey key) const override;

  void check_link(int plane, const Arrival& arrival, Route& route);
  bool extend(Train& train, const transport::mrc::Decoded& decoded, bool marked);
  void end(Train& train, Memory& memory);
  /// These three return the target of new data that more of its write follows, or else null.
  const Target* handle_frame(const Framer::Origin& origin, const transport::mrc::Decoded& decoded,
                             bool marked, Memory& memory);
  const Target* handle_packet(const transport::Packet& packet, std::span<const std::byte> payload,
                              Memory& memory);
  const Target* handle_data(const transport::Packet& packet, std::span<const std::byte> payload,
                            Memory& memory);
  static void place(const Target& target, const transport::DataHeader& header,
                    std::span<const std::byte> payload, PathRecord& record);
  bool pull_packets();
  void enqueue(const transport::Packet& packet);
  void enqueue_probe(const OutgoingPacket& outgoing);
  Outbox::Encoded encode(Framer::Encoder& encoder, const OutgoingPacket& outgoing,
                         std::span<std::byte> room, Memory& memory);
  /// False if there were none.
  bool report_completions(Memory& memory);

  Roster& roster_;
  sennit_counters counters_{sizeof counters_};
  Framer framer_;
  std::vector<Outbox> outboxes_;
  transport::Nic nic_;
  Time start_;
  Instant now_;
  PlaneMask logged_strays_ = 0;
};

/// What is wrong, and what mends it, if one plane's packets come in by another's link.
std::string describe_shared_link(const Roster& roster, int plane, int other_plane);

}  // namespace sennit::comm::udp
