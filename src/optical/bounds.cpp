#include "optical/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sennit::optical {
namespace {

struct SortedLine {
  /// Largest first.
  std::vector<double> times;
  double sum = 0;

  [[nodiscard]] int count() const { return static_cast<int>(times.size()); }
  /// `rank` counts from 1, as in the paper. Returns 0 past the last entry.
  [[nodiscard]] double largest(int rank) const { return rank <= count() ? times[rank - 1] : 0; }
};

std::vector<SortedLine> sorted_lines(const Matrix& matrix) {
  std::vector<SortedLine> lines(matrix.lines());
  for (int entry = 0; entry < matrix.entries(); ++entry) {
    for (const int line : {matrix.row(entry), matrix.column_line(entry)}) {
      lines[line].times.push_back(matrix.times()[entry]);
      lines[line].sum += matrix.times()[entry];
    }
  }
  std::erase_if(lines, [](const SortedLine& line) { return line.times.empty(); });
  for (SortedLine& line : lines) std::ranges::sort(line.times, std::greater{});
  return lines;
}

double work_bound(const SortedLine& line, Switches switches) {
  return (line.sum + switches.delay * std::max(line.count(), switches.count)) / switches.count;
}

double one_each_bound(const SortedLine& line, Switches switches) {
  const auto [count, delay] = switches;
  if (line.count() != count) return 0;
  double least = std::min(line.largest(1), std::max({line.largest(2), (line.sum + delay) / count,
                                                     line.largest(count) + delay}));
  // The paper goes on to count^2 extra slots, but past `count` the term only grows.
  for (int extra = 2; extra <= count; ++extra) {
    least = std::min(least, std::max(line.largest(extra + 1), (line.sum + extra * delay) / count));
  }
  return delay + least;
}

/// The larger of `known` and the line's own bound.
double pieces_bound(const SortedLine& line, Switches switches, double known) {
  const auto is_possible = [&](double makespan) {
    if (makespan <= switches.delay) return false;
    double pieces = 0;
    for (const double time : line.times) pieces += std::ceil(time / (makespan - switches.delay));
    return switches.count * makespan >= line.sum + switches.delay * pieces;
  };
  if (is_possible(known)) return known;
  double impossible = known;
  double possible = std::max(known, line.sum + switches.delay * line.count());
  for (int halving = 0; halving < 64; ++halving) {
    const double middle = (impossible + possible) / 2;
    (is_possible(middle) ? possible : impossible) = middle;
  }
  return impossible;
}

/// A lower bound on the total duration of `slots` slots.
double envelope(const std::vector<SortedLine>& lines, int slots) {
  std::vector<double> longest(slots);
  for (const SortedLine& line : lines) {
    const int spare = slots - line.count();
    for (int rank = 0; rank + spare < line.count(); ++rank) {
      longest[rank] = std::max(longest[rank], line.times[rank + spare]);
    }
  }
  double sum = 0;
  for (const double duration : longest) sum += duration;
  return sum;
}

double envelope_bound(const Matrix& matrix, const std::vector<SortedLine>& lines,
                      Switches switches) {
  double least = std::numeric_limits<double>::infinity();
  // At twice the degree the envelope is empty, so this ends there at the latest.
  for (int slots = matrix.degree();; ++slots) {
    const double delays = slots * switches.delay;
    if (matrix.heaviest_line() + delays >= least) return least / switches.count;
    least = std::min(least, std::max(envelope(lines, slots), matrix.heaviest_line()) + delays);
  }
}

}  // namespace

double LowerBounds::largest() const { return std::max({work, one_each, pieces, envelope}); }

LowerBounds lower_bounds(const Matrix& matrix, Switches switches) {
  const std::vector<SortedLine> lines = sorted_lines(matrix);
  LowerBounds bounds{.envelope = envelope_bound(matrix, lines, switches)};
  for (const SortedLine& line : lines) {
    bounds.work = std::max(bounds.work, work_bound(line, switches));
    bounds.one_each = std::max(bounds.one_each, one_each_bound(line, switches));
    bounds.pieces = pieces_bound(line, switches, bounds.pieces);
  }
  return bounds;
}

}  // namespace sennit::optical
