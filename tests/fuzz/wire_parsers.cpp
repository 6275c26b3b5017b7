#include <algorithm>

#include "comm/bootstrap/signed.h"
#include "comm/udp/card_table.h"
#include "comm/udp/records.h"
#include "comm/udp/seal.h"
#include "core/check.h"
#include "core/error.h"
#include "fuzz/parsers.h"
#include "transport/codec_checks.h"

namespace sennit::test {
namespace {

/// What can be taken off the front, written again, is that front.
void parse_records(std::span<const std::byte> bundle) {
  std::vector<std::byte> again;
  comm::udp::Record record;
  std::span<const std::byte> payload;
  for (auto left = bundle; take_record(left, record, payload);)
    append_record(again, record, payload);
  CHECK(again.size() <= bundle.size() && std::ranges::equal(again, bundle.first(again.size())));
}

void parse_card_table(const std::string& bytes) {
  try {
    const comm::udp::CardTable table(bytes, 2);
    const std::vector<std::vector<int>> hosts = table.hosts();
    CHECK(hosts.size() + hosts[0].size() == 3);
    CHECK(!table.card(0, 0).planes.empty() && !table.card(1, 1).planes.empty());
  } catch (const comm::Failure& failure) {
    throw InputError(failure.what());
  }
}

}  // namespace

void parse_datagram(const std::string& bytes) {
  CHECK(transport::test::decodes_safely({bytes.begin(), bytes.end()}));
}

/// Tries the bytes as a datagram from a stranger, as a packet that a peer has sealed, and as the
/// records in such a packet.
void parse_sealed(const std::string& bytes) {
  using namespace comm::udp;
  if (bytes.empty() || bytes.size() > UINT16_MAX) return;
  const std::span<const std::byte> given = std::as_bytes(std::span(bytes));
  parse_records(given);
  Opener opener({}, 0);
  std::vector<std::byte> datagram(given.begin(), given.end());
  if (const auto header = SealHeader::read(datagram)) CHECK(!opener.open(*header, datagram));

  datagram.resize(given.size() + kSealOverhead);
  const std::size_t head = given.size() % 4;
  std::ranges::copy(given.first(head), &datagram[SealHeader::kSize]);
  Sealer({}, 0).seal(1, head, given.subspan(head), datagram);
  const SealHeader header = SealHeader::read(datagram).value();
  const std::span<const std::byte> packet = opener.open(header, datagram).value();
  CHECK(std::ranges::equal(packet, given) && opener.admit(header) && !opener.admit(header));
  const std::span<const std::byte> payload = transport::mrc::decode_bare(packet).payload;
  CHECK(payload.empty() || (payload.data() > packet.data() && &payload.back() <= &packet.back()));
}

/// A signed value, and a card or else a table of two ranks' cards.
void parse_handshake(const std::string& bytes) {
  using comm::udp::Card;
  CHECK(!comm::bootstrap::verified_value("token", {1, 0}, bytes));
  const std::optional<Card> card = Card::read(bytes);
  if (!card) return parse_card_table(bytes);
  CHECK(Card::read(card->write()).value().write() == card->write());
  static const comm::udp::Keyring keyring("token");
  CHECK(!keyring.agree(0, 1, card->public_key) || card->public_key.size() == 32);
}

}  // namespace sennit::test
