#pragma once

#include "comm/bootstrap/rendezvous.h"
#include "comm/udp/card_table.h"

namespace sennit::comm::udp {

/// How the table of cards reaches every rank. If rank 0 gave it to all, its traffic would grow with
/// the square of the ranks. So it gives it only to the first few, the seeds, and each rank passes
/// it on to four more over MRC. Any other rank gets just the cards that it needs for that.
struct CardSpread {
  int ranks;
  int seeds;

  /// What one rank is told.
  struct Share {
    /// All ranks use as many paths on a plane as the one with the fewest has.
    int paths = 1;
    std::size_t table_size = 0;
    /// It is empty unless the rank is a seed.
    std::string table;
    std::vector<std::pair<int, Card>> contacts;
  };

  /// Nothing for a seed.
  [[nodiscard]] std::optional<int> parent(int rank) const;
  [[nodiscard]] std::vector<int> children(int rank) const;
  /// The ranks before and after it, and its parent and children.
  [[nodiscard]] std::vector<int> contacts(int rank) const;

  /// Rank 0's part: checks that all ranks' entries agree, and deals them out.
  [[nodiscard]] bootstrap::Rendezvous::Answers deal(std::vector<std::string> entries) const;
  [[nodiscard]] Share read(int rank, std::string_view answer) const;
};

}  // namespace sennit::comm::udp
