#pragma once

#include <memory>
#include <span>

#include "comm/udp/card.h"

namespace sennit::comm::udp {

/// Every rank's cards and host, as they travel. A card is read only when its rank is dealt with, so
/// a large job's table costs little more than its bytes.
class CardTable {
 public:
  /// What one rank puts in the table. `host` is the first rank of those that share its memory.
  struct Entry {
    int host = 0;
    /// One for each lane.
    std::vector<Card> cards;

    [[nodiscard]] std::string write() const;
    /// Takes any bytes at all, and throws unless they are an entry.
    static Entry read(int rank, std::string_view bytes);
  };

  /// Takes any bytes at all, and throws unless they are a packed list of so many entries.
  CardTable(std::string bytes, int ranks);
  CardTable(const CardTable&) = delete;
  CardTable& operator=(const CardTable&) = delete;

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] Card card(int rank, int lane) const;
  /// The ranks of each host, in order.
  [[nodiscard]] std::vector<std::vector<int>> hosts() const;

 private:
  std::string bytes_;
  std::vector<std::string_view> entries_;
};

[[noreturn]] void refuse_card(int rank);

}  // namespace sennit::comm::udp
