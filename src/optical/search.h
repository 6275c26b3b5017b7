#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/random.h"
#include "optical/layout.h"

namespace sennit::optical {

/// Shortens a layout by local search, keeping the number of slots on each switch.
///
/// Every switch is given a deadline a little before the best makespan so far, which leaves some
/// entries short of time. The search picks one of them, and lowers the weighted sum of shortfalls
/// by putting it in another slot, or by lengthening one of its slots at another's cost. If neither
/// helps, the entry gains weight. Once none is short, the deadline moves forward.
class Search {
 public:
  /// `start` need not serve the matrix. No makespan below `bound` is tried.
  Search(const Matrix& matrix, const Layout& start, double delay, double bound, Random& random);

  /// The best layout found that serves the matrix, beginning with this deadline.
  std::optional<Layout> run(double deadline, std::int64_t steps);

  /// A step is one read of a slot or a circuit, so it takes about the same time on any matrix.
  [[nodiscard]] std::int64_t steps_taken() const { return steps_; }

 private:
  struct Need {
    /// Time served less time needed: negative while the entry is short.
    double slack;
    double weight;
  };

  [[nodiscard]] int& holder(int line, int slot) { return holders_[line * slots_ + slot]; }
  [[nodiscard]] int& holder_in(int slot, int row) { return rows_[slot * matrix_.ports() + row]; }

  void add_slack(int entry, double time);
  void insert(int entry, int slot);
  void evict(int entry, int slot);
  void lengthen(int slot, double time);

  void move();
  bool try_insertion(int entry);
  bool try_shift(int entry);
  void forget_weights();

  void set_deadline(double deadline);
  Layout trimmed();

  const Matrix& matrix_;
  double delay_;
  double bound_;
  Random& random_;
  /// A sentinel entry for a line that has no circuit. Evicting it costs nothing.
  int nobody_;
  double tolerance_;

  int slots_ = 0;
  std::vector<double> durations_;
  std::vector<int> switch_of_;
  /// A switch's slots are those from its own start up to the next switch's.
  std::vector<int> switch_starts_;
  /// The entry that each line serves in each slot, twice: insertions read along a line, and changes
  /// of duration along a slot.
  std::vector<int> holders_;
  std::vector<int> rows_;

  std::vector<Need> needs_;
  std::vector<int> short_entries_;
  std::vector<int> place_in_short_;
  std::vector<int> weighted_entries_;

  std::int64_t moves_ = 0;
  std::int64_t steps_ = 0;
};

}  // namespace sennit::optical
