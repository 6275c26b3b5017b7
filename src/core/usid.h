#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace sennit {

/// An SRv6 micro-segment (RFC 9800). Zero ends a list.
using Usid = std::uint16_t;

/// An IPv6 address in the F3216 format: a 32-bit locator, then up to six uSIDs.
class UsidAddress {
 public:
  static constexpr std::size_t kCapacity = 6;

  UsidAddress(std::uint32_t locator, std::span<const Usid> usids);

  /// The uSID that a switch matches or looks up.
  [[nodiscard]] Usid active() const;

  /// Moves the other uSIDs up by 16 bits, as a switch does when the active uSID is its own.
  void shift();

  /// Returns the address in network byte order.
  [[nodiscard]] const std::array<std::uint8_t, 16>& bytes() const { return bytes_; }
  [[nodiscard]] std::string to_string() const;

 private:
  std::array<std::uint8_t, 16> bytes_{};
};

}  // namespace sennit
