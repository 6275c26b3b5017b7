#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "collective/buffers.h"

namespace sennit::collective::checker {

struct CheckFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> flaw, Args&&... args) {
  if (!holds) throw CheckFailure(fmt::format(flaw, std::forward<Args>(args)...));
}

template <class Check>
std::optional<std::string> flaw_of(Check check) {
  try {
    check();
  } catch (const CheckFailure& flaw) {
    return flaw.what();
  }
  return std::nullopt;
}

/// The sum of one element of some ranks' inputs, over a divisor.
struct Symbol {
  static constexpr int kNone = -1;

  /// Its offset in the whole array. It is kNone for garbage, and for a sum of unlike elements.
  std::int64_t element = kNone;
  std::uint64_t ranks = 0;
  int counted_twice = kNone;
  /// It is kNone for a sum of terms with different divisors.
  std::int64_t divisor = 1;
  int roundings = 0;
};

Symbol operator+(const Symbol& left, const Symbol& right);
Symbol operator/(Symbol sum, int divisor);

/// An element of memory, with what the plan that is running has done to it.
struct Cell {
  struct History {
    bool read = false;
    bool written = false;
    int sent_in = Symbol::kNone;
    /// The first cell of the latest message that covered it.
    const Cell* message = nullptr;
  };

  Symbol value;
  History history;
};

using Cells = std::span<Cell>;

/// Throws a CheckFailure unless the range lies inside.
Cells part_of(Cells cells, std::int64_t offset, std::int64_t count);
bool overlap(Cells one, Cells other);
void copy_values(Cells from, Cells to);

/// One rank's arguments to a collective.
struct Operands {
  Cells input;
  Cells output;
};

/// A rank's buffers. Both accessors throw a CheckFailure for memory that is not the rank's to use.
struct RankMemory {
  Operands operands;
  std::vector<Cell> scratch{};

  Cells to_read(Location location, std::int64_t count);
  Cells to_write(Location location, std::int64_t count);
};

/// The inputs and outputs of all the ranks of one collective.
class Problem {
 public:
  Problem(Operation operation, int ranks, std::int64_t elements, int root, bool in_place);

  [[nodiscard]] const std::vector<Operands>& operands() const { return operands_; }

  /// Throws a CheckFailure unless every output holds its result. With `averages` sums must be
  /// divided.
  void check_outputs(bool averages, int max_roundings = 0) const;

 private:
  [[nodiscard]] Symbol wanted(int rank, std::int64_t index) const;

  Spec spec_;
  Slices slices_;
  std::vector<std::vector<Cell>> memory_;
  std::vector<Operands> operands_;
};

}  // namespace sennit::collective::checker
