#include "comm/udp/seal.h"

#include <set>

#include <gtest/gtest.h>
#include <openssl/evp.h>

#include "comm/bootstrap/signed.h"
#include "core/random.h"

namespace sennit::comm::udp {
namespace {

using SealedBytes = std::vector<std::byte>;

const SealedBytes kPlainPacket(52, std::byte{7});

SealedBytes sealed_by(Sealer& sealer, std::span<const std::byte> packet = kPlainPacket) {
  constexpr std::size_t kHead = 36;
  SealedBytes datagram(packet.size() + kSealOverhead);
  std::ranges::copy(packet.first(kHead), &datagram[SealHeader::kSize]);
  EXPECT_EQ(sealer.seal(0x123456, kHead, packet.subspan(kHead), datagram), datagram.size());
  return datagram;
}

/// Empty if the tag is wrong.
SealedBytes opened_by_openssl(SealedBytes datagram, const char* epoch) {
  auto* bytes = reinterpret_cast<unsigned char*>(datagram.data());
  SealedBytes packet(datagram.size() - 28);
  auto* out = reinterpret_cast<unsigned char*>(packet.data());
  EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
  int size = 0;
  EVP_DecryptInit_ex(context, EVP_aes_256_ocb(), nullptr,
                     Secret().derive("plane 0").derive(epoch).bytes.data(), bytes);
  EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, 16, bytes + datagram.size() - 16);
  EVP_DecryptUpdate(context, out, &size, bytes + 12, static_cast<int>(packet.size()));
  if (EVP_DecryptFinal_ex(context, out + size, &size) != 1) packet.clear();
  EVP_CIPHER_CTX_free(context);
  return packet;
}

bool opens(Opener& opener, SealedBytes datagram) {
  const std::optional<SealHeader> header = SealHeader::read(datagram);
  const auto packet = header ? opener.open(*header, datagram) : std::nullopt;
  EXPECT_TRUE(!packet || std::ranges::equal(*packet, kPlainPacket));
  return packet.has_value();
}

TEST(Seal, OpensOnlyForItsPeerPlaneDirectionAndToken) {
  const Keyring first("token");
  const Keyring second("token");
  const Keyring third("token");
  const Keyring stranger("other");
  const auto crosses = [](const Secret& from, const Secret& to, int plane = 0) {
    Sealer sealer(from, 0);
    Opener opener(to, plane);
    return opens(opener, sealed_by(sealer));
  };
  const Keyring::Pair own = *first.agree(0, 1, second.public_key());
  const Keyring::Pair theirs = *second.agree(1, 0, first.public_key());
  EXPECT_TRUE(crosses(own.sending, theirs.receiving));
  EXPECT_TRUE(crosses(theirs.sending, own.receiving));
  EXPECT_FALSE(crosses(own.sending, theirs.receiving, 1));
  EXPECT_FALSE(crosses(own.sending, own.receiving));
  EXPECT_FALSE(crosses(own.sending, third.agree(1, 0, first.public_key())->receiving));
  EXPECT_FALSE(crosses(first.agree(0, 1, stranger.public_key())->sending,
                       stranger.agree(1, 0, first.public_key())->receiving));
  EXPECT_FALSE(first.agree(0, 1, std::string(32, '\0')));
  EXPECT_FALSE(first.agree(0, 1, "short"));
}

TEST(Seal, EveryBitIsVouchedFor) {
  Sealer sealer({}, 0);
  Opener opener({}, 0);
  const SealedBytes datagram = sealed_by(sealer);
  for (std::size_t bit = 0; bit < 8 * datagram.size(); ++bit) {
    SealedBytes altered = datagram;
    altered[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_FALSE(opens(opener, altered)) << bit;
  }
  EXPECT_TRUE(opens(opener, datagram));
}

TEST(Seal, IsAesOcbUnderAKeyThatChangesWithTheCounter) {
  Sealer sealer({}, 0, Cipher::kDatagramsAKey - 1);
  Opener opener({}, 0);
  const SealedBytes before = sealed_by(sealer);
  const SealedBytes after = sealed_by(sealer);
  EXPECT_TRUE(opens(opener, after));
  EXPECT_TRUE(opens(opener, before));

  EXPECT_EQ(opened_by_openssl(before, "epoch 0"), kPlainPacket);
  EXPECT_EQ(opened_by_openssl(after, "epoch 0"), SealedBytes());
  EXPECT_EQ(opened_by_openssl(after, "epoch 1"), kPlainPacket);

  // A long payload is read where it lies.
  SealedBytes jumbo(8940);
  for (std::size_t i = 0; i < jumbo.size(); ++i) jumbo[i] = static_cast<std::byte>(i % 251);
  EXPECT_TRUE(opened_by_openssl(sealed_by(sealer, jumbo), "epoch 1") == jumbo);
}

TEST(ReplayWindow, AgreesWithASetOfAllThatWasSeen) {
  Random random(1);
  ReplayWindow window;
  std::set<std::uint64_t> seen = {20'000};
  window.record(20'000);
  for (int step = 0; step < 50'000; ++step) {
    const std::uint64_t highest = *seen.rbegin();
    const std::uint64_t counter =
        random.chance(0.001) ? highest + random.below(20'000) : highest + 100 - random.below(9000);
    const bool is_old = seen.contains(counter) || counter + ReplayWindow::kSize < highest;
    ASSERT_EQ(window.has_seen(counter), is_old) << step;
    if (is_old) continue;
    window.record(counter);
    seen.insert(counter);
  }
}

TEST(SignedValue, HoldsForOneTokenRoundAndRank) {
  using bootstrap::verified_value;
  const std::string bytes = bootstrap::signed_value("token", {2, 3}, "value");
  EXPECT_EQ(verified_value("token", {2, 3}, bytes), "value");
  EXPECT_FALSE(verified_value("", {2, 3}, bytes));
  EXPECT_FALSE(verified_value("token", {1, 3}, bytes));
  EXPECT_FALSE(verified_value("token", {2, 4}, bytes));
  EXPECT_FALSE(verified_value("token", {2, 3}, bytes + "s"));
}

}  // namespace
}  // namespace sennit::comm::udp
