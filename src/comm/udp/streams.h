#pragma once

#include <deque>

#include "comm/udp/records.h"
#include "comm/udp/target.h"
#include "transport/credits.h"

// The two ends of a connection: its messages, in order, and its credits.
namespace sennit::comm::udp {

inline constexpr auto kPayloadInAWrite = static_cast<std::size_t>(1_GiB);

struct Stream {
  bool is_closed = false;
  bool is_closed_by_peer = false;
  /// It is on its peer's list of those that may have something to say.
  bool is_listed = false;
};

class SendStream : public Stream {
 public:
  struct Send {
    std::span<const std::byte> bytes;
    net::Tag tag;
    net::Request* request;
    bool is_eager;
    std::int64_t number = 0;
    /// The writes of its own that are unfinished, or for an eager one the write that holds it.
    std::size_t writes_left = 0;
  };

  void post(Send send);
  void handle_credit(std::uint32_t credit) { balance_.handle_credit(credit); }

  /// The next send whose label may go, and the next whose payload may. Null if there is none.
  Send* poll_label();
  Send* poll_payload();

  /// Finishes the requests of the oldest sends that need no more writes.
  void complete();
  void abandon(const Failure& failure);

  [[nodiscard]] bool is_idle() const { return sends_.empty(); }
  [[nodiscard]] bool lacks_credit() const { return written_ < end(); }

 private:
  [[nodiscard]] std::int64_t end() const { return completed_ + std::ssize(sends_); }

  std::deque<Send> sends_;
  std::int64_t completed_ = 0;
  std::int64_t labelled_ = 0;
  std::int64_t written_ = 0;
  transport::CreditBalance balance_;
};

/// Its calls throw a Failure where a send and its receive disagree.
class ReceiveStream : public Stream {
 public:
  /// A payload's address holds its message's number modulo this.
  static constexpr std::uint64_t kNumbers = 2 * transport::kOpenReceives;

  struct Receive {
    Target target;
    net::Tag tag;
    net::Request* request;
    /// It has room for a message that is not eager.
    bool needs_credit;
    /// The label counts as one.
    std::size_t writes_left = 1;
  };

  ReceiveStream(int rank, int peer, int connection)
      : rank_(rank), peer_(peer), connection_(connection) {}

  void post(const Receive& receive);
  void handle_label(const Record& label, std::span<const std::byte> payload);
  std::optional<std::uint32_t> poll_credit() { return issuer_.poll_credit(); }

  /// Null unless a receive of this number has had its credit and is unfinished.
  Receive* open_receive(std::uint64_t number);

  /// Finishes the requests of the oldest receives that are whole. Returns how many needed credit.
  int complete();
  void abandon(const Failure& failure);

  [[nodiscard]] bool is_idle() const { return receives_.empty(); }
  [[nodiscard]] bool has_unexpected() const { return !early_.empty(); }

 private:
  struct EarlyLabel {
    Record label;
    std::vector<std::byte> payload;
  };

  void match(const Record& label, std::span<const std::byte> payload);
  [[nodiscard]] std::string describe_disagreement(const Receive& own, const Record& label) const;

  int rank_;
  int peer_;
  int connection_;
  std::deque<Receive> receives_;
  std::int64_t matched_ = 0;
  std::deque<EarlyLabel> early_;
  transport::CreditIssuer issuer_;
};

}  // namespace sennit::comm::udp
