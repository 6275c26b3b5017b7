#include "comm/udp/seal.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <endian.h>
#include <fmt/core.h>
#include <gcrypt.h>

#include "comm/udp/plane.h"
#include "transport/mrc/codec.h"

namespace sennit::comm::udp {
namespace {

constexpr std::size_t kCipherBlock = 16;
/// Up to here, copying a payload beside its headers costs less than a second call of the cipher.
constexpr std::size_t kLongestJoined = 1024;

void require_gcrypt(gcry_error_t error) {
  if (error != 0)
    throw std::runtime_error(
        fmt::format("libgcrypt cannot run AES-256-OCB: {}", gcry_strerror(error)));
}

}  // namespace

std::optional<SealHeader> SealHeader::read(std::span<const std::byte> datagram) {
  if (datagram.size() <= kSealOverhead || !has_marker(datagram, Marker::kSealed))
    return std::nullopt;
  std::uint64_t counter = 0;
  std::memcpy(&counter, &datagram[kMarkedHeadSize], sizeof counter);
  return SealHeader{destination_qp(datagram), be64toh(counter)};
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

void Cipher::Free::operator()(gcry_cipher_handle* context) const { gcry_cipher_close(context); }

Cipher::Cipher(const Secret& secret, int plane)
    : secret_(secret.derive(fmt::format("plane {}", plane))) {
  [[maybe_unused]] static const char* const started = gcry_check_version(nullptr);
  gcry_cipher_hd_t context = nullptr;
  require_gcrypt(gcry_cipher_open(&context, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0));
  context_.reset(context);
}

gcry_cipher_handle* Cipher::start(std::uint64_t counter, const std::byte* header) {
  if (const std::uint64_t epoch = counter / kDatagramsAKey; epoch != epoch_) {
    const Secret key = secret_.derive(fmt::format("epoch {}", epoch));
    require_gcrypt(gcry_cipher_setkey(context_.get(), key.bytes.data(), key.bytes.size()));
    epoch_ = epoch;
  }
  // The whole header is the nonce, so a change to any of it spoils the tag.
  require_gcrypt(gcry_cipher_setiv(context_.get(), header, SealHeader::kSize));
  return context_.get();
}

std::size_t Sealer::seal(std::uint32_t queue_pair, std::size_t head_size,
                         std::span<const std::byte> payload, std::span<std::byte> room) {
  const std::uint64_t counter = htobe64(counter_);
  std::ranges::copy(marked_head(Marker::kSealed, queue_pair), room.begin());
  std::memcpy(&room[kMarkedHeadSize], &counter, sizeof counter);
  gcry_cipher_handle* context = cipher_.start(counter_++, room.data());

  std::byte* const head = &room[SealHeader::kSize];
  const std::size_t padding = transport::mrc::padding_of(payload.size());
  const std::size_t size = head_size + payload.size() + padding;
  // Only the last call may end inside a block.
  const std::size_t joined =
      payload.size() > kLongestJoined && padding == 0 ? -head_size % kCipherBlock : payload.size();
  std::fill_n(std::copy_n(payload.data(), joined, head + head_size), padding, std::byte{0});
  const std::span<const std::byte> rest = payload.subspan(joined);
  if (rest.empty()) require_gcrypt(gcry_cipher_final(context));
  require_gcrypt(gcry_cipher_encrypt(context, head, size - rest.size(), nullptr, 0));
  if (!rest.empty()) {
    require_gcrypt(gcry_cipher_final(context));
    require_gcrypt(gcry_cipher_encrypt(context, head + size - rest.size(), rest.size(), rest.data(),
                                       rest.size()));
  }
  require_gcrypt(gcry_cipher_gettag(context, head + size, kTagSize));
  return size + kSealOverhead;
}

std::optional<std::span<const std::byte>> Opener::open(const SealHeader& header,
                                                       std::span<std::byte> datagram) {
  const std::span<std::byte> packet =
      datagram.subspan(SealHeader::kSize, datagram.size() - kSealOverhead);
  gcry_cipher_handle* context = cipher_.start(header.counter, datagram.data());
  require_gcrypt(gcry_cipher_final(context));
  require_gcrypt(gcry_cipher_decrypt(context, packet.data(), packet.size(), nullptr, 0));
  if (gcry_cipher_checktag(context, datagram.last(kTagSize).data(), kTagSize) != 0)
    return std::nullopt;
  return packet;
}

bool Opener::admit(const SealHeader& header) {
  if (window_.has_seen(header.counter)) return false;
  window_.record(header.counter);
  return true;
}

}  // namespace sennit::comm::udp
