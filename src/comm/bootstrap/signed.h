#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sennit::comm::bootstrap {

/// Where a value stands among a rendezvous's rounds. A signature holds for one place only.
struct Place {
  int round;
  int rank;
};

/// The value, behind an HMAC of it and its place. An empty token signs too, so that a rank with
/// none and a rank with one refuse each other.
std::string signed_value(std::string_view token, Place place, std::string_view value);

/// Takes any bytes at all. Nothing unless signed_value() made them, with this token and place.
std::optional<std::string> verified_value(std::string_view token, Place place,
                                          std::string_view bytes);

}  // namespace sennit::comm::bootstrap
