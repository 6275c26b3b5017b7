#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sennit::comm::bootstrap {

/// 128 bits that no one can guess, in hexadecimal.
std::string random_secret();

std::uint32_t random_word();

/// HMAC-SHA-256: shows that the sender knows the token, without giving it away.
std::string sign(std::string_view token, std::string_view message);

/// Compares in constant time.
bool same_secret(std::string_view one, std::string_view other);

}  // namespace sennit::comm::bootstrap
