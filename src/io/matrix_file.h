#pragma once

#include <vector>

#include "io/text_file.h"

namespace sennit {

/// How much each port sends to each other, as read from a file.
struct MatrixFile {
  struct Entry {
    int source = 0;
    int destination = 0;
    double amount = 0;

    bool operator==(const Entry&) const = default;
  };

  int ports = 0;
  std::vector<Entry> entries;       // The nonzero ones, in order. A list may name a pair twice.
  std::vector<std::string> labels;  // One for each port, or none if the file names no ports.
  bool has_sizes = false;           // Whether the amounts had units. They are then in bytes.
  std::vector<std::string> warnings;
};

/// What the caller takes a number without a unit to be.
enum class PlainAmounts : std::uint8_t { kBytes, kAnyUnit };

/// Reads a table with a row for each sender, or a list of `source,destination,amount` rows. Throws
/// an InputError that names the row and column of a mistake.
MatrixFile read_matrix(const TextFile& file, int max_ports, PlainAmounts plain_amounts);

}  // namespace sennit
