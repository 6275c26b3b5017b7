#include "comm/bootstrap/socket.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "comm/failure.h"
#include "core/error.h"
#include "core/strings.h"

namespace sennit::comm::bootstrap {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr std::size_t kLongestMessage = 16 << 20;
/// The table of a job with the most ranks, planes and threads fits in this.
constexpr std::size_t kLongestTrusted = 256 << 20;

const sockaddr* generic(const Address& address) {
  return reinterpret_cast<const sockaddr*>(&address.storage);
}

Address resolve_unix(const std::string& text) {
  sockaddr_un local{.sun_family = AF_UNIX};
  if (text.size() > sizeof local.sun_path)
    throw InputError(fmt::format("the root \"{}\" is too long", text));
  text.copy(local.sun_path + 1, text.size() - 1, 1);
  Address address{.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + text.size()),
                  .text = text};
  std::memcpy(&address.storage, &local, sizeof local);
  return address;
}

class UnknownName : public InputError {
 public:
  using InputError::InputError;
};

/// TCP can give a socket the very port it is calling, if nothing listens there yet.
bool reached_itself(int descriptor, const Address& address) {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&own), &size);
  return size == address.size && std::memcmp(&own, &address.storage, size) == 0;
}

/// A one-byte message with room for a descriptor.
struct FileMessage {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Address Address::resolve(const std::string& text) {
  if (text.starts_with('@')) return resolve_unix(text);
  const std::size_t colon = text.rfind(':');
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);
  const std::int64_t number = to_integer(port).value_or(0);
  if (colon == 0 || number < 1 || number > 65535) {
    throw InputError(fmt::format(
        "the root (SENNIT_ROOT) \"{}\" is not a host and port, as 127.0.0.1:29501", text));
  }
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), port.c_str(), &hints, &found)) {
    throw UnknownName(fmt::format("cannot resolve the root (SENNIT_ROOT) \"{}\": {}", text,
                                  gai_strerror(problem)));
  }
  Address address{.size = found->ai_addrlen, .text = text};
  std::memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

Address Address::await(const std::string& text, Deadline deadline, const Log& log) {
  using namespace std::chrono_literals;
  constexpr auto kLongestPause = 1024ms;
  for (auto pause = 16ms;;) {
    try {
      return resolve(text);
    } catch (const UnknownName& error) {
      if (Clock::now() + pause > deadline) throw;
      if (2 * pause == kLongestPause) log.warn(fmt::format("still waiting: {}", error.what()));
    }
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, kLongestPause);
  }
}

Address Address::everywhere() const {
  const std::string host = storage.ss_family == AF_INET ? "0.0.0.0" : "[::]";
  return resolve(host + text.substr(text.rfind(':')));
}

bool Address::is_own() const {
  if (storage.ss_family == AF_UNIX) return true;
  const Descriptor trial(socket(storage.ss_family, SOCK_DGRAM | kSocketFlags, 0));
  Address any_port = *this;
  reinterpret_cast<sockaddr_in*>(&any_port.storage)->sin_port = 0;  // IPv6 has it there too.
  return bind(trial.get(), generic(any_port), size) == 0 || errno != EADDRNOTAVAIL;
}

bool Address::is_local() const {
  if (storage.ss_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(&storage)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
  }
  return storage.ss_family == AF_UNIX ||
         IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&storage)->sin6_addr);
}

bool await_any(std::span<pollfd> descriptors, Deadline deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int ready = poll(descriptors.data(), descriptors.size(),
                           static_cast<int>(std::clamp<std::int64_t>(left, 0, 60'000)));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) fail_system_call("wait for a socket");
    if (left <= 0) return false;
  }
}

Socket Socket::listen(const Address& address) {
  Socket listener(socket(address.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  const int descriptor = listener.descriptor_.get();
  const int yes = 1;
  if (!listener || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(descriptor, generic(address), address.size) != 0 ||
      ::listen(descriptor, SOMAXCONN) != 0) {
    fail_system_call("listen on " + address.text);
  }
  return listener;
}

Socket Socket::connect(const Address& address, Deadline deadline) {
  Socket attempt(socket(address.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  if (!attempt) fail_system_call("open a socket");
  const int descriptor = attempt.descriptor_.get();
  // Without this, a socket that reached itself would keep the listener from its port.
  const int yes = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (::connect(descriptor, generic(address), address.size) != 0 && errno != EINPROGRESS) return {};
  if (!attempt.await(POLLOUT, deadline)) return {};
  int problem = 0;
  socklen_t size = sizeof problem;
  getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &problem, &size);
  if (problem != 0 || reached_itself(descriptor, address)) return {};
  return attempt;
}

Socket Socket::accept() const {
  Socket caller(accept4(descriptor_.get(), nullptr, nullptr, kSocketFlags));
  if (!caller && (errno == EMFILE || errno == ENFILE)) fail_system_call("accept a connection");
  return caller;
}

bool Socket::await(short event, Deadline deadline) const {
  pollfd wanted{descriptor_.get(), event, 0};
  return await_any({&wanted, 1}, deadline);
}

void Socket::send(std::string_view message, Deadline deadline) {
  const std::string frame = framed(message);
  for (std::string_view left = frame; *this && !left.empty();) {
    const ssize_t sent = ::send(descriptor_.get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      left.remove_prefix(sent);
    } else if (errno != EAGAIN || !await(POLLOUT, deadline)) {
      shutdown(descriptor_.get(), SHUT_WR);
      return;
    }
  }
}

std::optional<std::string> Socket::receive(Deadline deadline) {
  while (*this) {
    const std::size_t wanted = frame_size(received_);
    if (received_.size() == wanted) return std::exchange(received_, {}).substr(kLengthBytes);
    // Never beyond this frame, so that poll() tells when the next has come.
    std::array<char, 16 << 10> bytes;
    const ssize_t got =
        recv(descriptor_.get(), bytes.data(), std::min(bytes.size(), wanted - received_.size()), 0);
    if (got < 0 && errno == EAGAIN) {
      if (!await(POLLIN, deadline)) break;
      continue;
    }
    if (got > 0) received_.append(bytes.data(), got);
    if (got <= 0 || frame_size(received_) > (is_trusted_ ? kLongestTrusted : kLongestMessage))
      *this = {};
  }
  return std::nullopt;
}

bool Socket::peer_is_same_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(descriptor_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

bool Socket::send_file(int file) const {
  FileMessage message;
  const cmsghdr rights{
      .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(message.control.data(), &rights, sizeof rights);
  std::memcpy(message.control.data() + CMSG_LEN(0), &file, sizeof file);
  return sendmsg(descriptor_.get(), &message.header, MSG_NOSIGNAL) == 1;
}

Descriptor Socket::receive_file(Deadline deadline) const {
  FileMessage message;
  if (!*this || !await(POLLIN, deadline) ||
      recvmsg(descriptor_.get(), &message.header, MSG_CMSG_CLOEXEC) != 1 ||
      message.header.msg_controllen < CMSG_LEN(sizeof(int))) {
    return {};
  }
  int file = -1;
  std::memcpy(&file, message.control.data() + CMSG_LEN(0), sizeof file);
  return Descriptor(file);
}

}  // namespace sennit::comm::bootstrap
