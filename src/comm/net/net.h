#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "comm/call.h"
#include "comm/failure.h"

// Point-to-point messages between hosts, in the shape of NCCL's net interface.
namespace sennit::comm::net {

/// Tells another rank how to connect to a listener. It may be copied as bytes.
struct Handle {
  std::array<std::byte, 128> bytes{};
};

/// Names one end of a connection, which carries messages one way.
struct Connection {
  int peer = 0;
  std::uint16_t number = 0;
  /// Which of the rank's threads drives it.
  std::uint8_t lane = 0;
};

/// Ranks that joined together have these connections to each other, each way and on every lane, as
/// if they had listened and connected. One costs nothing until it is used, and is never closed.
enum Channel : std::uint8_t { kCollectives, kP2p, kChannels };

/// A send and its receive must have the same one.
struct Tag {
  Signature signature;
  /// The size of what the message is a share of, if both ends know it.
  std::uint64_t whole_size = 0;

  bool operator==(const Tag&) const = default;
};

/// Combines what arrives with what this rank holds, in place of a copy and then a sum.
struct Sum {
  const std::byte* own;
  bool own_is_first;
  Type type;
  Reduction reduction;
  int divisor;
};

/// Any number of sends and receives that are waited for together. It stays in place until all are
/// done, and may then be used again.
class Request {
 public:
  using Callback = std::function<void(Request&)>;

  Request() = default;
  /// The thread that ends the last message calls `on_done`, which may destroy the request but must
  /// not call the Net.
  explicit Request(Callback on_done) : on_done_(std::move(on_done)) {}

  [[nodiscard]] bool is_done() const { return unfinished_ == 0; }
  /// The size of the message that ended last, which for a receive is what was sent.
  [[nodiscard]] std::size_t size() const { return size_; }
  /// It lasts as long as the Net.
  [[nodiscard]] const Failure* failure() const { return failure_; }

  void add() { ++unfinished_; }
  void finish(std::size_t size, const Failure* failure = nullptr) {
    size_.store(size, std::memory_order_relaxed);
    if (failure != nullptr) failure_ = failure;
    const bool calls_back = static_cast<bool>(on_done_);
    if (--unfinished_ == 0 && calls_back) std::exchange(on_done_, {})(*this);
  }

 private:
  std::atomic<int> unfinished_ = 0;
  std::atomic<std::size_t> size_ = 0;
  std::atomic<const Failure*> failure_ = nullptr;
  Callback on_done_;
};

inline constexpr std::size_t kLongestMessage = std::size_t{1} << 36;

/// These callbacks pass failures between the network and whatever else a rank belongs to.
struct FailureHooks {
  std::function<void(const Failure&)> on_failure;
  std::function<void()> throw_if_failed;
};

/// One rank's network. Any thread may call it, and only wait() and the destructor block. It fails
/// as a whole: the first failure ends every message, and spreads to the peers.
class Net {
 public:
  /// Finishes the messages in flight, and tells the peers that this rank is closing.
  virtual ~Net() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int lanes() const = 0;

  /// A listener takes one connection. Listeners take the lanes in turn.
  virtual Handle listen() = 0;
  /// These two give nothing until the connection is made, and are then called again.
  virtual std::optional<Connection> connect(const Handle& listener) = 0;
  virtual std::optional<Connection> accept(const Handle& listener) = 0;

  /// The ends may close in any order. To close one that has messages in flight aborts the Net.
  virtual void close_listen(const Handle& listener) = 0;
  virtual void close_send(Connection connection) = 0;
  virtual void close_receive(Connection connection) = 0;

  /// A connection's sends match its receives in order, and any number may be in flight. A receive
  /// may be larger than its send. They may not start until the next test(), wait() or flush().
  virtual void isend(Connection connection, std::span<const std::byte> bytes, const Tag& tag,
                     Request& request) = 0;
  virtual void irecv(Connection connection, std::span<std::byte> room, const Tag& tag,
                     Request& request, const std::optional<Sum>& sum) = 0;

  /// Moves what can be moved at once, and says whether the request is done. Throws after a failure.
  virtual bool test(const Request& request) = 0;
  virtual void wait(const Request& request) = 0;
  /// Has the Net's own thread carry on with what was posted.
  virtual void flush() = 0;

  /// Whether a message has begun to arrive that no receive has asked for.
  [[nodiscard]] virtual bool has_unexpected(Connection connection) = 0;

  /// Fails every rank, unless one has failed already.
  virtual void fail(const Failure& failure) = 0;
  virtual void throw_if_failed() = 0;
  virtual void set_failure_hooks(const FailureHooks& hooks) = 0;

  /// How long a peer that is awaited may make no progress.
  virtual void set_timeout(std::chrono::milliseconds timeout) = 0;
  /// wait() calls this now and then, holding no lock. Set it before any other thread waits.
  virtual void on_long_wait(std::function<void()> callback) = 0;

  /// A Net among the same ranks that owes nothing to this one's state, failure included. Those that
  /// give the same context meet. There may be one at a time, and no context may come twice.
  [[nodiscard]] virtual std::unique_ptr<Net> make_spare(const std::string& context) = 0;

  [[nodiscard]] virtual sennit_counters counters() = 0;
  [[nodiscard]] virtual sennit_path path(std::size_t index) = 0;
};

/// One end of a message on a channel. Both ends know its size.
struct Message {
  int peer;
  Channel channel;
  bool sending;
  std::span<std::byte> bytes;
  Signature signature;
  std::optional<Sum> sum;
};

/// Posts the message, and shares a long one among the lanes.
void post(Net& net, const Message& message, Request& request);

}  // namespace sennit::comm::net
