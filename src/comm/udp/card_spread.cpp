#include "comm/udp/card_spread.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/failure.h"

namespace sennit::comm::udp {
namespace {

constexpr int kChildrenOfARank = 4;
enum ShareWord : std::size_t { kSharePaths, kShareTableSize, kShareTable, kShareContacts };

}  // namespace

std::optional<int> CardSpread::parent(int rank) const {
  if (rank < seeds) return std::nullopt;
  return (rank - seeds) / kChildrenOfARank;
}

std::vector<int> CardSpread::children(int rank) const {
  std::vector<int> children;
  const int first = seeds + kChildrenOfARank * rank;
  for (int child = first; child < std::min(ranks, first + kChildrenOfARank); ++child)
    children.push_back(child);
  return children;
}

std::vector<int> CardSpread::contacts(int rank) const {
  std::vector<int> contacts = children(rank);
  contacts.insert(contacts.begin(), {(rank + 1) % ranks, (rank + ranks - 1) % ranks});
  if (const std::optional<int> above = parent(rank)) contacts.push_back(*above);
  return contacts;
}

bootstrap::Rendezvous::Answers CardSpread::deal(std::vector<std::string> entries) const {
  const CardTable::Entry first = CardTable::Entry::read(0, entries[0]);
  std::size_t paths = SIZE_MAX;
  for (int rank = 0; rank < ranks; ++rank) {
    const CardTable::Entry entry = CardTable::Entry::read(rank, entries[rank]);
    if (entry.cards.size() != first.cards.size()) {
      throw Failure(
          SENNIT_MISMATCH,
          fmt::format(
              "mismatch: ranks disagree on SENNIT_THREADS: rank 0 has {}, but rank {} has {}",
              first.cards.size(), rank, entry.cards.size()));
    }
    for (const Card& card : entry.cards) {
      require_agreement("rank 0", first.cards[0], fmt::format("rank {}", rank), card);
      for (const Card::Port& plane : card.planes) paths = std::min(paths, plane.ports.size());
    }
  }
  std::string table = bootstrap::pack(entries);
  return [*this, paths, table = std::move(table), entries = std::move(entries)](int rank) {
    std::vector<std::string> words = {std::to_string(paths), std::to_string(table.size()),
                                      rank < seeds ? table : ""};
    if (rank >= seeds) {
      for (const int contact : contacts(rank)) words.push_back(entries[contact]);
    }
    return bootstrap::pack(words);
  };
}

CardSpread::Share CardSpread::read(int rank, std::string_view answer) const {
  std::vector<std::string> words = bootstrap::unpack(answer);
  Share share{std::stoi(words.at(kSharePaths)), std::stoull(words.at(kShareTableSize)),
              std::move(words.at(kShareTable))};
  if (rank < seeds) return share;
  for (const int contact : contacts(rank)) {
    const std::string& entry = words.at(kShareContacts + share.contacts.size());
    share.contacts.emplace_back(contact, CardTable::Entry::read(contact, entry).cards[0]);
  }
  return share;
}

}  // namespace sennit::comm::udp
