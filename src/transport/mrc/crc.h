#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace sennit::transport::mrc {

/// The IEEE CRC-32 of what `crc` covers and then `bytes`. That of nothing is 0.
std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes);

/// The same for bytes that begin with a BTH, whose fifth byte counts as all ones (§6.2.2.1).
std::uint32_t extend_crc_from_bth(std::uint32_t crc, std::span<const std::byte> bytes);

/// The same for a head of kUsualHead bytes and then a payload, which it also copies to `copy`
/// unless that is null. The copy is free, since the CRC has to wait for the payload to come from
/// memory.
inline constexpr std::size_t kUsualHead = 32;
std::uint32_t extend_crc_from_bth(std::uint32_t crc, const std::byte* head,
                                  std::span<const std::byte> payload, std::byte* copy);

}  // namespace sennit::transport::mrc
