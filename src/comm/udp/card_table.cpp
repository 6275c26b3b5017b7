#include "comm/udp/card_table.h"

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/failure.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

/// A host is named by its first rank, which can come no later than this one.
int host_in_entry(int rank, std::string_view entry) {
  const std::int64_t host = to_integer(bootstrap::take_frame(entry).value_or("")).value_or(-1);
  if (host < 0 || host > rank) refuse_card(rank);
  return static_cast<int>(host);
}

}  // namespace

void refuse_card(int rank) {
  throw Failure(SENNIT_SYSTEM_ERROR, fmt::format("rank {} gave a malformed address", rank));
}

std::string CardTable::Entry::write() const {
  std::string bytes = bootstrap::framed(std::to_string(host));
  for (const Card& card : cards) bytes += bootstrap::framed(card.write());
  return bytes;
}

CardTable::Entry CardTable::Entry::read(int rank, std::string_view bytes) {
  Entry entry{host_in_entry(rank, bytes)};
  bootstrap::take_frame(bytes);
  while (const std::optional<std::string_view> frame = bootstrap::take_frame(bytes)) {
    const std::optional<Card> card = Card::read(*frame);
    if (!card) refuse_card(rank);
    entry.cards.push_back(*card);
  }
  if (entry.cards.empty()) refuse_card(rank);
  return entry;
}

CardTable::CardTable(std::string bytes, int ranks) : bytes_(std::move(bytes)) {
  entries_.reserve(ranks);
  std::string_view left = bytes_;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::optional<std::string_view> entry = bootstrap::take_frame(left);
    if (!entry) refuse_card(rank);
    entries_.push_back(*entry);
  }
}

Card CardTable::card(int rank, int lane) const {
  const Entry entry = Entry::read(rank, entries_[rank]);
  if (lane >= std::ssize(entry.cards)) refuse_card(rank);
  return entry.cards[lane];
}

std::vector<std::vector<int>> CardTable::hosts() const {
  std::vector<std::vector<int>> hosts;
  std::vector<std::size_t> places(entries_.size());
  for (int rank = 0; rank < std::ssize(entries_); ++rank) {
    const int first = host_in_entry(rank, entries_[rank]);
    places[rank] = first == rank ? hosts.size() : places[first];
    if (first == rank) hosts.emplace_back();
    hosts[places[rank]].push_back(rank);
  }
  return hosts;
}

}  // namespace sennit::comm::udp
