#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace sennit::comm::udp {

/// 256 bits that are wiped when they go.
struct Secret {
  Secret() = default;
  Secret(const Secret&) = default;
  Secret& operator=(const Secret&) = default;
  ~Secret();

  /// Keyed BLAKE2b. Secrets for different purposes say nothing of each other, or of this one.
  [[nodiscard]] Secret derive(std::string_view purpose) const;

  std::array<unsigned char, 32> bytes{};
};

/// 128 bits that no one can guess, or a hash of them.
using Ticket = std::array<std::byte, 16>;

Ticket random_ticket();
Ticket digest_of(const Ticket& ticket);

/// A rank's X25519 key pair for one communicator. Only the public key leaves the process, and two
/// ranks work out their secrets from each other's when they first talk. The token is mixed in, so
/// someone who swaps public keys in the store still needs it.
class Keyring {
 public:
  struct Pair {
    Secret sending;
    Secret receiving;
  };

  explicit Keyring(std::string_view token);

  [[nodiscard]] const std::string& public_key() const { return public_key_; }

  /// Nothing if the peer's key is not one that a Keyring could have made.
  [[nodiscard]] std::optional<Pair> agree(int rank, int peer, std::string_view peer_key) const;

 private:
  Secret token_;
  Secret private_key_;
  std::string public_key_;
};

}  // namespace sennit::comm::udp
