#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <poll.h>
#include <sys/socket.h>

#include "comm/bootstrap/pack.h"
#include "comm/descriptor.h"
#include "comm/log.h"

// Stream sockets for joining a job. None of them blocks beyond a deadline.
namespace sennit::comm::bootstrap {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;
  std::string text;

  /// Takes "host:port", "[v6 address]:port", or "@name" for an abstract Unix socket.
  static Address resolve(const std::string& text);

  /// The same, but a name that does not resolve yet is tried again until the deadline.
  static Address await(const std::string& text, Deadline deadline, const Log& log);

  /// The same port on all of this host's addresses.
  [[nodiscard]] Address everywhere() const;

  /// Whether this host has the address, and so can listen at it.
  [[nodiscard]] bool is_own() const;

  /// Whether only this host can reach it.
  [[nodiscard]] bool is_local() const;
};

/// Waits until any of the descriptors is ready. False at the deadline.
bool await_any(std::span<pollfd> descriptors, Deadline deadline);

/// A connection that carries whole messages.
class Socket {
 public:
  Socket() = default;

  static Socket listen(const Address& address);
  /// One attempt. The result is closed if nothing answered.
  static Socket connect(const Address& address, Deadline deadline);
  /// The result is closed if no one was waiting.
  [[nodiscard]] Socket accept() const;

  explicit operator bool() const { return static_cast<bool>(descriptor_); }
  [[nodiscard]] pollfd readable() const { return {descriptor_.get(), POLLIN, 0}; }

  /// A failure shows in receive(), after whatever the other end said before it left.
  void send(std::string_view message, Deadline deadline);

  /// Nothing if the deadline comes first, or if the other end closes or talks nonsense. The last
  /// two close this socket.
  std::optional<std::string> receive(Deadline deadline);

  /// The other end has shown that it knows the token, and may send longer messages.
  void trust() { is_trusted_ = true; }

  /// This works only on Unix sockets.
  [[nodiscard]] bool peer_is_same_user() const;
  [[nodiscard]] bool send_file(int file) const;
  [[nodiscard]] Descriptor receive_file(Deadline deadline) const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  [[nodiscard]] bool await(short event, Deadline deadline) const;

  Descriptor descriptor_;
  std::string received_;
  bool is_trusted_ = false;
};

}  // namespace sennit::comm::bootstrap
