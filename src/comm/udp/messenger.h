#pragma once

#include <map>

#include "comm/udp/peer_link.h"

namespace sennit::comm::udp {

/// Makes connections and messages out of MRC's writes. A message starts with a label, and an eager
/// one travels with it. The payload of any other waits for the receiver's credit, and is then
/// written straight to its buffer. Only a buffer that is waiting can be written.
///
/// Any call may throw a Failure, which the caller then passes to fail().
class Messenger final : public Memory {
 public:
  explicit Messenger(Driver& driver);
  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;
  ~Messenger() override;

  std::uint32_t listen();
  /// Nothing if the peer has all the connections that it can.
  std::optional<net::Connection> connect(int peer, std::uint32_t listener);
  std::optional<net::Connection> accept(std::uint32_t listener);
  void close_listen(std::uint32_t listener);
  void close_send(net::Connection connection);
  void close_receive(net::Connection connection);

  void send(net::Connection connection, std::span<const std::byte> bytes, const net::Tag& tag,
            net::Request& request);
  void receive(net::Connection connection, const Target& target, const net::Tag& tag,
               net::Request& request);

  /// Hands the driver all the writes that have become possible.
  void flush();

  /// Completes the eager sends that the driver has just put on the wire. Their writes hold a copy,
  /// so to wait for the SACK would only double a small call's time.
  void complete_sent();

  /// Whether a message to or from the peer is unfinished.
  [[nodiscard]] bool awaits(int peer) const;
  [[nodiscard]] bool has_unexpected(net::Connection connection) const;
  [[nodiscard]] bool has_unacked_message(int peer) const;
  /// Whether the peer has yet to acknowledge a write, or the news of a failure.
  [[nodiscard]] bool has_unacked_close(int peer) const;

  /// Ends every message with the failure, unless there has been one already. It tells every peer
  /// that this rank has dealt with, and each of them does the same.
  void fail(const Failure& failure);
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }

  /// Tells every peer that this rank needs nothing more of it.
  void say_goodbye() { is_leaving_ = true; }

  std::optional<Source> source_of(transport::ConnectionKey key,
                                  const transport::DataHeader& header) override;
  const Target* target_of(transport::ConnectionKey key,
                          const transport::DataHeader& header) override;
  void handle_completion(const transport::Completion& completion) override;

 private:
  struct PeerState {
    PeerState(Driver& driver, PeerLink::Pools& pools, int rank)
        : peer(rank), link(driver, pools, rank) {}

    int peer;
    PeerLink link;
    /// By their connections' numbers, which the senders choose.
    std::vector<std::unique_ptr<SendStream>> outgoing;
    std::vector<std::unique_ptr<ReceiveStream>> incoming;
    /// The streams that flush() must look at.
    std::vector<std::uint16_t> listed_outgoing;
    std::vector<std::uint16_t> listed_incoming;
    bool is_listed = false;

    int credited_receives = 0;
    /// The peer was last told to take its share among this many senders.
    unsigned told_sharers = 1;

    std::vector<std::byte> failure_text;
    bool told_of_failure = false;
    bool left = false;
  };

  PeerState& peer_state(int peer);
  SendStream* find_outgoing(PeerState& other, std::uint16_t number);
  ReceiveStream* find_incoming(PeerState& other, std::uint16_t number);
  void list(PeerState& other);
  void list(PeerState& other, Stream& stream, std::vector<std::uint16_t>& listed,
            std::uint16_t number);
  void flush(PeerState& other);
  void flush_labels(PeerState& other, std::uint16_t number);
  void flush_payloads(PeerState& other, std::uint16_t number);
  void flush_credit(PeerState& other, std::uint16_t number);
  void tell_newcomers();
  [[nodiscard]] unsigned sharers() const;
  void count_credited(PeerState& other, int more);
  void complete(PeerState& other, ReceiveStream& stream);

  const Target* find_target(transport::ConnectionKey key, const transport::DataHeader& header);
  void handle_delivered(PeerState& other, const transport::Immediate& immediate);
  void handle_record(PeerState& other, const Record& record, std::span<const std::byte> payload);
  void handle_open(PeerState& other, const Record& record);
  [[noreturn]] void throw_abandoned(int peer, std::string_view deed) const;

  Driver& driver_;
  Roster& roster_;
  PeerLink::Pools pools_;
  std::vector<std::unique_ptr<PeerState>> peer_states_;
  std::vector<PeerState*> listed_;
  std::vector<PeerLink*> just_sent_;
  std::map<std::uint32_t, std::optional<net::Connection>> listeners_;
  std::uint32_t next_listener_ = 0;
  unsigned sharers_ = 1;

  /// The latest packet's target, and if that is a payload's, which peer's and which message's. The
  /// next packet is mostly for the same one.
  Target target_;
  std::optional<std::pair<transport::ConnectionKey, std::uint64_t>> target_is_for_;

  std::optional<Failure> failure_;
  std::string failure_text_;  // The failure is sent in this form.
  bool is_leaving_ = false;
  /// How many of the contacted peers have been told of the failure or the goodbye.
  std::size_t told_ = 0;
};

}  // namespace sennit::comm::udp
