#include "comm/bootstrap/pack.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include <netinet/in.h>

namespace sennit::comm::bootstrap {

std::string framed(std::string_view message) {
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(message.size()));
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes).append(message);
}

std::size_t frame_size(std::string_view bytes) {
  std::uint32_t length = 0;
  if (bytes.size() >= kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  return kLengthBytes + ntohl(length);
}

std::optional<std::string_view> take_frame(std::string_view& bytes) {
  const std::size_t size = frame_size(bytes);
  if (size > bytes.size()) return std::nullopt;
  return std::exchange(bytes, bytes.substr(size)).substr(kLengthBytes, size - kLengthBytes);
}

std::string pack(std::span<const std::string> parts) {
  std::string packed;
  for (const std::string& part : parts) packed += framed(part);
  return packed;
}

std::vector<std::string> unpack(std::string_view packed) {
  std::vector<std::string> parts;
  while (const std::optional<std::string_view> part = take_frame(packed)) parts.emplace_back(*part);
  return parts;
}

}  // namespace sennit::comm::bootstrap
