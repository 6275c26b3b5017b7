#pragma once

#include <deque>
#include <functional>

#include "comm/call.h"
#include "comm/failure.h"
#include "comm/udp/driver.h"
#include "transport/credits.h"

namespace sennit::comm::udp {

/// Sends and receives match in order within a channel, and channels do not wait for each other.
enum class Channel : std::uint8_t { kCollectives, kP2p };

/// One end of a message.
struct Message {
  int peer;
  Channel channel;
  bool sending;
  std::byte* data;
  std::size_t size;
  /// Both ends must agree on it.
  Signature signature;
  /// Called once, with null on success, when the buffer is the caller's again.
  std::function<void(const Failure*)> done;
  /// A receive sets this to reduce the payload on its way to `data`.
  std::optional<Sum> sum;
};

/// Makes messages out of MRC's writes. A message starts with a label, written to a small ring at
/// the receiver, and a short one ends there. The payload of any other waits for the receiver's
/// credit, and is then written straight to its buffer. Addresses name a message and an offset, so
/// no pointer crosses the wire, and only a buffer that is waiting can be written.
class Messenger final : public Memory {
 public:
  /// Writes that a connection may have unacknowledged, and so the slots in a ring of labels.
  static constexpr int kOpenWrites = transport::mrc::sockets::kMaxOpenWrites;

  explicit Messenger(Driver& driver);

  void post(Message message);

  /// Whether a message to or from the peer is unfinished.
  [[nodiscard]] bool awaits(int peer) const;

  /// Whether the peer has sent a point-to-point message that no receive has asked for.
  [[nodiscard]] bool has_unexpected(int peer) const;

  /// Ends every message with the failure, unless there has been one already. It tells every peer
  /// that this rank has dealt with, and each of them does the same.
  void fail(const Failure& failure);
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }

  /// Tells every peer that this rank needs nothing more of it.
  void say_goodbye();

  /// Tells of the failure or the goodbye to peers that have turned up since.
  void tell_newcomers();

  /// Completes the collectives' short sends that the driver has just put on the wire. Their labels
  /// hold a copy, so to wait for the SACK would only double a small call's time.
  void complete_sent();
  [[nodiscard]] bool has_unacked_label(int peer) const;

  /// Whether the peer has yet to acknowledge a goodbye or a failure.
  [[nodiscard]] bool has_unacked_close(int peer) const;

  std::optional<Source> source_of(transport::ConnectionKey key,
                                  const transport::DataHeader& header) override;
  std::optional<Target> target_of(transport::ConnectionKey key,
                                  const transport::DataHeader& header) override;
  void handle_completion(const transport::Completion& completion) override;

 private:
  /// The top bits of a write's address say what it carries.
  enum class Content : std::uint8_t { kLabel, kPayload, kCredit, kGoodbye, kFailure };

  struct Address;

  struct Pending : Message {
    /// This many of the message's writes are not yet acknowledged or delivered.
    std::size_t writes_left = 0;
  };

  /// One channel to and from one peer.
  struct Stream {
    std::deque<Pending> sends;
    std::int64_t sends_completed = 0;
    std::int64_t sends_labelled = 0;
    std::int64_t sends_written = 0;
    transport::CreditBalance balance;

    std::deque<Pending> receives;
    std::int64_t receives_matched = 0;
    std::deque<std::vector<std::byte>> early_labels;
    transport::CreditIssuer issuer;
  };

  struct OpenWrite {
    std::uint64_t address;
    const std::byte* data;
    std::vector<std::byte> label;
    /// Null if no message waits for this write.
    Pending* message;
    bool completes_when_sent;
  };

  struct PeerState {
    std::array<Stream, 2> streams;
    std::deque<OpenWrite> writes;
    std::uint64_t writes_completed = 0;
    /// Every write from this one on can do without a prompt SACK.
    std::uint64_t first_unhurried = 0;
    std::unique_ptr<std::byte[]> label_ring;
    std::vector<std::byte> failure_text;
    bool told_of_failure = false;
    bool left = false;
  };

  PeerState& peer_state(int peer);
  void write(int peer, Address address, OpenWrite open, std::size_t size, std::uint32_t immediate);
  void advance(int peer, Channel channel);
  void start_sends(int peer, Channel channel, Stream& stream);
  void match_labels(int peer, Stream& stream);
  static Pending* open_receive(Stream& stream, const Address& address);
  void handle_acknowledged(transport::ConnectionKey key);
  void handle_delivered(int peer, const transport::Immediate& immediate);
  void handle_goodbye(int peer);

  Driver& driver_;
  std::vector<std::unique_ptr<PeerState>> peer_states_;
  std::vector<Pending*> just_sent_;
  std::optional<Failure> failure_;
  std::string failure_text_;  // The failure is sent in this form.
  bool is_leaving_ = false;
  /// How many of the contacted peers have been told of the failure or the goodbye.
  std::size_t told_ = 0;
};

}  // namespace sennit::comm::udp
