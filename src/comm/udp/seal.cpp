#include "comm/udp/seal.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <endian.h>
#include <fmt/core.h>
#include <openssl/evp.h>

namespace sennit::comm::udp {
namespace {

/// It stands where a plain packet has its opcode, and is none of MRC's.
constexpr std::uint32_t kSealMarker = 0xF5;

void require_openssl(int result) {
  if (result != 1) throw std::runtime_error("OpenSSL cannot run AES-256-GCM");
}

/// Fetched once, since OpenSSL would otherwise look it up under a lock for every connection.
const EVP_CIPHER* aes_gcm() {
  static const EVP_CIPHER* const cipher = [] {
    // The progress thread may still be answering peers while the process exits.
    require_openssl(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr));
    return EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  }();
  require_openssl(cipher != nullptr ? 1 : 0);
  return cipher;
}

void run_cipher(EVP_CIPHER_CTX* context, std::span<const std::byte> from, std::byte* to) {
  int written = 0;
  require_openssl(EVP_CipherUpdate(context, reinterpret_cast<unsigned char*>(to), &written,
                                   reinterpret_cast<const unsigned char*>(from.data()),
                                   static_cast<int>(from.size())));
}

int finish_cipher(EVP_CIPHER_CTX* context) {
  std::array<unsigned char, kTagSize> unused;  // GCM holds nothing back.
  int written = 0;
  return EVP_CipherFinal_ex(context, unused.data(), &written);
}

}  // namespace

std::optional<SealHeader> SealHeader::read(std::span<const std::byte> datagram) {
  if (datagram.size() <= kSealOverhead) return std::nullopt;
  std::uint32_t first = 0;
  std::uint64_t counter = 0;
  std::memcpy(&first, datagram.data(), sizeof first);
  std::memcpy(&counter, &datagram[sizeof first], sizeof counter);
  if (be32toh(first) >> 24 != kSealMarker) return std::nullopt;
  return SealHeader{be32toh(first) & 0xffffff, be64toh(counter)};
}

bool ReplayWindow::has_seen(std::uint64_t counter) const {
  if (counter > highest_) return false;
  return highest_ - counter > kSize ||
         (words_[counter / 64 % words_.size()] >> counter % 64 & 1) != 0;
}

void ReplayWindow::record(std::uint64_t counter) {
  if (counter > highest_) {
    const auto fresh = std::min<std::uint64_t>(counter / 64 - highest_ / 64, words_.size());
    for (std::uint64_t i = 0; i < fresh; ++i) words_[(counter / 64 - i) % words_.size()] = 0;
    highest_ = counter;
  }
  words_[counter / 64 % words_.size()] |= std::uint64_t{1} << counter % 64;
}

void Cipher::Free::operator()(evp_cipher_ctx_st* context) const { EVP_CIPHER_CTX_free(context); }

Cipher::Cipher(const Secret& secret, int plane, bool encrypts)
    : secret_(secret.derive(fmt::format("plane {}", plane))), context_(EVP_CIPHER_CTX_new()) {
  if (!context_) throw std::bad_alloc();
  require_openssl(
      EVP_CipherInit_ex(context_.get(), aes_gcm(), nullptr, nullptr, nullptr, encrypts ? 1 : 0));
}

evp_cipher_ctx_st* Cipher::start(std::uint64_t counter, const std::byte* header) {
  constexpr int kSameDirection = -1;
  if (const std::uint64_t epoch = counter / kDatagramsAKey; epoch != epoch_) {
    const Secret key = secret_.derive(fmt::format("epoch {}", epoch));
    require_openssl(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, key.bytes.data(), nullptr,
                                      kSameDirection));
    epoch_ = epoch;
  }
  // The whole header is the nonce, so a change to any of it spoils the tag.
  require_openssl(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr,
                                    reinterpret_cast<const unsigned char*>(header),
                                    kSameDirection));
  return context_.get();
}

std::size_t Sealer::seal(std::uint32_t queue_pair,
                         std::initializer_list<std::span<const std::byte>> parts,
                         std::span<std::byte> room) {
  const std::uint32_t first = htobe32(kSealMarker << 24 | queue_pair);
  const std::uint64_t counter = htobe64(counter_);
  std::memcpy(room.data(), &first, sizeof first);
  std::memcpy(&room[sizeof first], &counter, sizeof counter);

  // OpenSSL's fast loop wants one long run, and a copy costs less than a call for each part.
  std::size_t size = SealHeader::kSize;
  for (const std::span<const std::byte> part : parts) {
    std::ranges::copy(part, &room[size]);
    size += part.size();
  }
  EVP_CIPHER_CTX* context = cipher_.start(counter_++, room.data());
  const std::span<std::byte> packet = room.first(size).subspan(SealHeader::kSize);
  run_cipher(context, packet, packet.data());
  require_openssl(finish_cipher(context));
  require_openssl(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTagSize, &room[size]));
  return size + kTagSize;
}

std::optional<std::span<const std::byte>> Opener::open(const SealHeader& header,
                                                       std::span<std::byte> datagram) {
  const std::span<std::byte> packet =
      datagram.subspan(SealHeader::kSize, datagram.size() - kSealOverhead);
  EVP_CIPHER_CTX* context = cipher_.start(header.counter, datagram.data());
  run_cipher(context, packet, packet.data());
  require_openssl(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagSize,
                                      datagram.last(kTagSize).data()));
  if (finish_cipher(context) != 1) return std::nullopt;
  return packet;
}

bool Opener::admit(const SealHeader& header) {
  if (window_.has_seen(header.counter)) return false;
  window_.record(header.counter);
  return true;
}

}  // namespace sennit::comm::udp
