#pragma once

#include <string>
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
  /// The nonzero ones, in the file's order. A list may name a pair twice; the amounts add up.
  std::vector<Entry> entries;
  /// One a port, or none if the file does not name its ports.
  std::vector<std::string> labels;
  /// Whether amounts had units, as in "4MB" or under "size (MB)". They are then in bytes.
  bool has_sizes = false;
  /// What was skipped or assumed, to be shown to the user.
  std::vector<std::string> warnings;
};

/// Reads a square table with a row a sender, with or without labels, or a list of
/// `source,destination,amount` rows. Throws an InputError that names the row and column of a
/// mistake.
MatrixFile read_matrix(const TextFile& file, int most_ports);

}  // namespace sennit
