#include "comm/bootstrap/signed.h"

#include <fmt/core.h>

#include "comm/bootstrap/secrets.h"

namespace sennit::comm::bootstrap {
namespace {

constexpr std::size_t kSignatureSize = 32;

std::string signature_for(std::string_view token, Place place, std::string_view value) {
  return sign(token, fmt::format("value {} of rank {}: {}", place.round, place.rank, value));
}

}  // namespace

std::string signed_value(std::string_view token, Place place, std::string_view value) {
  return signature_for(token, place, value).append(value);
}

std::optional<std::string> verified_value(std::string_view token, Place place,
                                          std::string_view bytes) {
  if (bytes.size() < kSignatureSize) return std::nullopt;
  const std::string_view value = bytes.substr(kSignatureSize);
  if (!same_secret(bytes.substr(0, kSignatureSize), signature_for(token, place, value)))
    return std::nullopt;
  return std::string(value);
}

}  // namespace sennit::comm::bootstrap
