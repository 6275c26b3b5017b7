#include "comm/bootstrap/pack.h"

#include <cstdint>
#include <cstring>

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

std::string pack(std::span<const std::string> parts) {
  std::string packed;
  for (const std::string& part : parts) packed += framed(part);
  return packed;
}

std::vector<std::string> unpack(std::string_view packed) {
  std::vector<std::string> parts;
  while (frame_size(packed) <= packed.size()) {
    const std::size_t size = frame_size(packed);
    parts.emplace_back(packed.substr(kLengthBytes, size - kLengthBytes));
    packed.remove_prefix(size);
  }
  return parts;
}

}  // namespace sennit::comm::bootstrap
