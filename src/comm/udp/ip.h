#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include <netinet/in.h>

namespace sennit::comm::udp {

struct IpAddress {
  bool ipv6 = false;
  /// In network order. IPv4 uses the first four.
  std::array<std::uint8_t, 16> bytes{};

  static std::optional<IpAddress> parse(std::string_view text);
  /// Nothing for null, or for a family that is not IP.
  static std::optional<IpAddress> of(const sockaddr* address);

  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] bool is_loopback() const;

  auto operator<=>(const IpAddress&) const = default;
};

/// An address and a port, as system calls take and give them.
class SocketAddress {
 public:
  static constexpr socklen_t kCapacity = sizeof(sockaddr_in6);

  SocketAddress() = default;
  SocketAddress(const IpAddress& ip, std::uint16_t port);

  [[nodiscard]] IpAddress ip() const { return IpAddress::of(get()).value_or(IpAddress{}); }
  [[nodiscard]] std::uint16_t port() const { return ntohs(storage_.sin6_port); }

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }

  bool operator==(const SocketAddress& other) const {
    return std::memcmp(&storage_, &other.storage_, sizeof storage_) == 0;
  }

 private:
  /// Both families keep the family and the port in the same place.
  sockaddr_in6 storage_{};
};

/// The address that this host would send from, or nothing if it has no route. Sends nothing.
std::optional<IpAddress> source_towards(const IpAddress& destination);

}  // namespace sennit::comm::udp
