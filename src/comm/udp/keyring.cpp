#include "comm/udp/keyring.h"

#include <stdexcept>

#include <fmt/core.h>
#include <sodium.h>

namespace sennit::comm::udp {
namespace {

const unsigned char* key_octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

void start_libsodium() {
  if (sodium_init() < 0) throw std::runtime_error("cannot start libsodium");
}

}  // namespace

Secret::~Secret() { sodium_memzero(bytes.data(), bytes.size()); }

Secret Secret::derive(std::string_view purpose) const {
  Secret derived;
  crypto_generichash(derived.bytes.data(), derived.bytes.size(), key_octets(purpose),
                     purpose.size(), bytes.data(), bytes.size());
  return derived;
}

Ticket random_ticket() {
  start_libsodium();
  Ticket ticket;
  randombytes_buf(ticket.data(), ticket.size());
  return ticket;
}

Ticket digest_of(const Ticket& ticket) {
  Ticket digest;
  crypto_generichash(reinterpret_cast<unsigned char*>(digest.data()), digest.size(),
                     reinterpret_cast<const unsigned char*>(ticket.data()), ticket.size(), nullptr,
                     0);
  return digest;
}

Keyring::Keyring(std::string_view token) : public_key_(crypto_scalarmult_BYTES, '\0') {
  start_libsodium();
  token_ = Secret().derive(token);
  randombytes_buf(private_key_.bytes.data(), private_key_.bytes.size());
  crypto_scalarmult_base(reinterpret_cast<unsigned char*>(public_key_.data()),
                         private_key_.bytes.data());
}

std::optional<Keyring::Pair> Keyring::agree(int rank, int peer, std::string_view peer_key) const {
  Secret point;
  if (peer_key.size() != crypto_scalarmult_BYTES ||
      crypto_scalarmult(point.bytes.data(), private_key_.bytes.data(), key_octets(peer_key)) != 0) {
    return std::nullopt;
  }
  const Secret shared =
      token_.derive({reinterpret_cast<const char*>(point.bytes.data()), point.bytes.size()});
  return Pair{shared.derive(fmt::format("{}{} {} to {}", public_key_, peer_key, rank, peer)),
              shared.derive(fmt::format("{}{} {} to {}", peer_key, public_key_, peer, rank))};
}

}  // namespace sennit::comm::udp
