#include "comm/bootstrap/secrets.h"

#include <array>

#include <sodium.h>

#include "comm/failure.h"

namespace sennit::comm::bootstrap {
namespace {

void start_sodium() {
  if (sodium_init() < 0) throw Failure(SENNIT_SYSTEM_ERROR, "cannot start libsodium");
}

const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

std::string random_secret() {
  start_sodium();
  std::array<unsigned char, 16> bits{};
  randombytes_buf(bits.data(), bits.size());
  std::array<char, 2 * bits.size() + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), bits.data(), bits.size());
}

std::uint32_t random_word() {
  start_sodium();
  return randombytes_random();
}

std::string sign(std::string_view token, std::string_view message) {
  start_sodium();
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, octets(token), token.size());
  crypto_auth_hmacsha256_update(&state, octets(message), message.size());
  std::string signature(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(signature.data()));
  return signature;
}

bool same_secret(std::string_view one, std::string_view other) {
  return one.size() == other.size() && sodium_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace sennit::comm::bootstrap
