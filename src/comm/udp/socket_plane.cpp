#include "comm/udp/socket_plane.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include "comm/failure.h"
#include "core/error.h"
#include "core/quantity.h"

namespace sennit::comm::udp {
namespace {

constexpr int kReceiveBuffer = transport::mrc::sockets::kReceiveBuffer;
constexpr int kSendBuffer = 1 << 20;

/// Large arrivals are taken a few at a time, so that they are still in cache when they are placed.
constexpr std::size_t kBytesAtOnce = 520 << 10;

bool set_option(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

/// The answer is all zeros if the interface has gone.
ifreq ask_about(const Interface& interface, int socket, unsigned long question,
                void* detail = nullptr) {
  ifreq request{};
  request.ifr_data = static_cast<char*>(detail);
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(socket, question, &request) == 0 ? request : ifreq{};
}

void read_control(msghdr& header, Arrival& arrival) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
      std::memcpy(&arrival.link, CMSG_DATA(item) + offsetof(in_pktinfo, ipi_ifindex),
                  sizeof arrival.link);
      continue;
    }
    const bool is_byte = item->cmsg_level == IPPROTO_IP;
    int value = *CMSG_DATA(item);
    if (!is_byte) std::memcpy(&value, CMSG_DATA(item), sizeof value);
    if (item->cmsg_level != IPPROTO_UDP) {
      arrival.marked = IPTOS_ECN(value) == IPTOS_ECN_CE;
    } else if (value > 0) {
      arrival.segment_size = value;
    }
  }
}

}  // namespace

std::string describe_small_buffer(Bytes buffer) {
  return fmt::format(
      "the kernel grants a receive buffer of only {}, which slows large messages; run sysctl -w "
      "net.core.rmem_max={}",
      format_bytes(buffer), kReceiveBuffer);
}

Inbox::Inbox() : rooms_(std::make_unique_for_overwrite<AlignedBytes<kSlotBytes>[]>(kSlots)) {}

std::span<const Arrival> Inbox::receive(int socket) {
  for (unsigned i = 0; i < batch_; ++i) {
    slots_[i].part = {rooms_[i].bytes.data(), kSlotBytes};
    headers_[i].msg_hdr = {.msg_name = arrivals_[i].from.get(),
                           .msg_namelen = SocketAddress::kCapacity,
                           .msg_iov = &slots_[i].part,
                           .msg_iovlen = 1,
                           .msg_control = slots_[i].control.data(),
                           .msg_controllen = slots_[i].control.size()};
  }
  int count = recvmmsg(socket, headers_.data(), batch_, 0, nullptr);
  if (count < 0 && errno == ENOSYS) {
    const ssize_t size = recvmsg(socket, &headers_[0].msg_hdr, 0);
    headers_[0].msg_len = static_cast<unsigned>(size);
    count = size < 0 ? -1 : 1;
  }
  // Any other error is an ICMP message about an earlier send, and may have datagrams behind it.
  drained_ = count < 0 ? errno == EAGAIN : count < static_cast<int>(batch_);
  if (count <= 0) return {};

  std::size_t total = 0;
  for (int i = 0; i < count; ++i) {
    const std::size_t size = headers_[i].msg_len;
    arrivals_[i] = {arrivals_[i].from, {rooms_[i].bytes.data(), size}, size, false};
    read_control(headers_[i].msg_hdr, arrivals_[i]);
    total += size;
  }
  const std::size_t fitting = kBytesAtOnce * count / std::max<std::size_t>(total, 1);
  batch_ = static_cast<unsigned>(std::clamp<std::size_t>(fitting, 2, std::min(kSlots, 2 * batch_)));
  return std::span(arrivals_).first(count);
}

SocketPlane::SocketPlane(Interface own, std::span<const Interface> all, int paths,
                         const NetworkSettings& settings)
    : Plane(std::move(own)) {
  shares_subnet_ =
      !interface().is_inward && std::ranges::count(all, interface().subnet, &Interface::subnet) > 1;
  for (int path = 0; path < paths; ++path) sockets_.push_back(open_socket(settings));

  const bool ipv6 = interface().address.ipv6;
  const int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
  if (!set_option(listener(), SOL_SOCKET, SO_RCVBUFFORCE, kReceiveBuffer))
    set_option(listener(), SOL_SOCKET, SO_RCVBUF, kReceiveBuffer);
  set_option(listener(), level, ipv6 ? IPV6_RECVTCLASS : IP_RECVTOS, 1);
  set_option(listener(), level, ipv6 ? IPV6_RECVERR : IP_RECVERR, 1);
  // IPv6 has no need of this: an interface answers only for its own addresses.
  if (all.size() > 1 && !ipv6) set_option(listener(), IPPROTO_IP, IP_PKTINFO, 1);
  if (!settings.offload) return;
  set_option(listener(), IPPROTO_UDP, UDP_GRO, 1);
  segments_ = set_option(listener(), IPPROTO_UDP, UDP_SEGMENT, 0);
}

Descriptor SocketPlane::open_socket(const NetworkSettings& settings) {
  const bool ipv6 = interface().address.ipv6;
  const int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
  Descriptor opened(
      socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!opened) fail_system_call("open a UDP socket");
  const int number = opened.get();
  set_option(number, SOL_SOCKET, SO_SNDBUF, kSendBuffer);
  set_option(number, SOL_SOCKET, SO_RCVBUF, 0);
  set_option(number, level, ipv6 ? IPV6_TCLASS : IP_TOS, IPTOS_ECN_ECT0);
  // Never fragment: probes find the path's MTU.
  set_option(number, level, ipv6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  if (interface().is_pinned) {
    // Routing goes by destination alone, and would put planes that share a subnet on one link.
    const std::uint32_t index = htonl(interface().index);
    set_option(number, level, ipv6 ? IPV6_UNICAST_IF : IP_UNICAST_IF, static_cast<int>(index));
  }
  // IPv6 takes that for a hint once a socket has an address.
  if (ipv6 && shares_subnet_ &&
      !set_option(number, SOL_SOCKET, SO_BINDTOIFINDEX, static_cast<int>(interface().index)))
    fail_system_call(
        fmt::format("bind to {}, which shares its subnet with another plane and so needs Linux 5.7 "
                    "or CAP_NET_RAW",
                    interface().name));
  bind_socket(number, settings);
  return opened;
}

void SocketPlane::bind_socket(int socket, const NetworkSettings& settings) {
  for (int port = ports_.empty() || settings.first_port == 0 ? settings.first_port
                                                             : ports_.back() + 1;
       port <= settings.last_port; ++port) {
    SocketAddress own(interface().address, static_cast<std::uint16_t>(port));
    socklen_t size = SocketAddress::kCapacity;
    if (bind(socket, own.get(), size) == 0 && getsockname(socket, own.get(), &size) == 0)
      return ports_.push_back(own.port());
    if (errno != EADDRINUSE || port == 0)
      fail_system_call(fmt::format("bind to {} on {}", own.ip().to_string(), interface().name));
  }
  throw InputError(fmt::format("SENNIT_PORTS={}-{} has too few free ports on {}; widen it",
                               settings.first_port, settings.last_port, interface().name));
}

int SocketPlane::mtu() const { return ask_about(interface(), listener(), SIOCGIFMTU).ifr_mtu; }

Bytes SocketPlane::receive_buffer() const {
  int size = 0;
  socklen_t length = sizeof size;
  getsockopt(listener(), SOL_SOCKET, SO_RCVBUF, &size, &length);
  return size / 2;  // The kernel allows as much again for its own records.
}

bool SocketPlane::is_up() {
  if (const auto now = std::chrono::steady_clock::now(); now - asked_at_ > 4ms) {
    asked_at_ = now;
    was_up_ = ask_if_up();
  }
  return was_up_;
}

bool SocketPlane::ask_if_up() const {
  const int flags = ask_about(interface(), listener(), SIOCGIFFLAGS).ifr_flags;
  if ((flags & IFF_UP) == 0 || (flags & IFF_RUNNING) != 0) return (flags & IFF_UP) != 0;
  // The flag can lag a second behind a link that comes up. The driver knows, but is slower to ask.
  ethtool_value link{ETHTOOL_GLINK, 0};
  ask_about(interface(), listener(), SIOCETHTOOL, &link);
  return link.data != 0;
}

std::size_t SocketPlane::send(std::span<Burst> bursts) {
  std::size_t done = 0;
  while (done < bursts.size()) {
    int sent = send_on_one_path(bursts.subspan(done));
    // The error may have been an ICMP message about an earlier send.
    if (sent < 0 && errno != EAGAIN) sent = send_on_one_path(bursts.subspan(done));
    if (sent < 0 && errno == EAGAIN) break;
    // A tunnel, or a device without checksum offload, refuses GSO only when it is tried.
    if (sent < 0 && (errno == EIO || errno == EINVAL) && bursts[done].segment_size != 0) {
      segments_ = false;
      break;
    }
    send_error_ = sent < 0 ? errno : 0;
    done += std::max(sent, 1);
  }
  if (done < bursts.size()) blocked_path_ = bursts[done].path;
  return done;
}

int SocketPlane::send_on_one_path(std::span<Burst> bursts) const {
  struct Control {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(std::uint16_t))> bytes;
  };
  std::array<mmsghdr, Burst::kMaxDatagrams> headers;
  std::array<Control, headers.size()> controls;
  unsigned count = 0;
  for (Burst& burst : bursts) {
    if (count == headers.size() || burst.path != bursts[0].path) break;
    msghdr& header = headers[count].msg_hdr = {.msg_name = burst.to.get(),
                                               .msg_namelen = SocketAddress::kCapacity,
                                               .msg_iov = burst.parts.data(),
                                               .msg_iovlen = burst.parts.size()};
    Control& control = controls[count++] = {};
    if (burst.segment_size == 0) continue;
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    const cmsghdr item{CMSG_LEN(sizeof burst.segment_size), IPPROTO_UDP, UDP_SEGMENT};
    std::memcpy(control.bytes.data(), &item, sizeof item);
    std::memcpy(&control.bytes[CMSG_LEN(0)], &burst.segment_size, sizeof burst.segment_size);
  }
  const int socket = sockets_[bursts[0].path].get();
  // A small message's time is mostly the kernel's, and sendto() has the least to look at.
  if (const Burst& only = bursts[0];
      count == 1 && only.segment_size == 0 && only.parts.size() == 1) {
    return sendto(socket, only.parts[0].iov_base, only.parts[0].iov_len, 0, only.to.get(),
                  SocketAddress::kCapacity) < 0
               ? -1
               : 1;
  }
  const int sent = sendmmsg(socket, headers.data(), count, 0);
  if (sent >= 0 || errno != ENOSYS) return sent;
  return sendmsg(socket, &headers[0].msg_hdr, 0) < 0 ? -1 : 1;
}

std::optional<SocketAddress> SocketPlane::poll_refusal() const {
  SocketAddress destination;
  alignas(cmsghdr) std::array<char, 256> control{};
  while (true) {
    msghdr header{.msg_name = destination.get(),
                  .msg_namelen = SocketAddress::kCapacity,
                  .msg_control = control.data(),
                  .msg_controllen = control.size()};
    if (recvmsg(listener(), &header, MSG_ERRQUEUE) < 0) return std::nullopt;
    for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr;
         item = CMSG_NXTHDR(&header, item)) {
      if (item->cmsg_type != (interface().address.ipv6 ? IPV6_RECVERR : IP_RECVERR)) continue;
      std::uint32_t error = 0;  // The first member of a sock_extended_err.
      std::memcpy(&error, CMSG_DATA(item), sizeof error);
      if (error == ECONNREFUSED) return destination;
    }
  }
}

}  // namespace sennit::comm::udp
