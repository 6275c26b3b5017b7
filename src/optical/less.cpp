#include "optical/less.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "optical/decompose.h"

namespace sennit::optical {
namespace {

/// Moves a part to a random vertex of the polytope of parts with the same line sums. Entries that
/// are neither empty nor whole are the edges of a graph on the lines. Adding and subtracting in
/// turn around a cycle keeps the sums and removes an edge; a vertex is where no cycle is left.
class CycleCanceller {
 public:
  CycleCanceller(const Matrix& matrix, const std::vector<double>& whole, std::vector<double>& part,
                 Random& random)
      : matrix_(matrix),
        whole_(whole),
        part_(part),
        random_(random),
        edges_(matrix.lines()),
        is_retired_(matrix.entries()),
        depth_of_(matrix.lines(), -1) {
    for (int entry = 0; entry < matrix.entries(); ++entry) {
      if (whole[entry] <= 0) continue;
      edges_[matrix.row(entry)].push_back(entry);
      edges_[matrix.column_line(entry)].push_back(entry);
    }
  }

  void cancel_all() {
    for (int line = 0; line < matrix_.ports(); ++line) {
      enter(line, -1);
      while (!path_.empty()) advance();
    }
  }

 private:
  struct Hop {
    int line;
    int arrived_by;
  };

  void enter(int line, int entry) {
    depth_of_[line] = static_cast<int>(path_.size());
    path_.push_back({line, entry});
  }

  void retreat() {
    depth_of_[path_.back().line] = -1;
    path_.pop_back();
  }

  void advance() {
    const Hop here = path_.back();
    const int entry = pick_edge(here);
    if (entry < 0) {  // A dead end lies on no cycle.
      if (here.arrived_by >= 0) is_retired_[here.arrived_by] = true;
      retreat();
      return;
    }
    const int next = matrix_.row(entry) + matrix_.column_line(entry) - here.line;
    if (depth_of_[next] < 0) {
      enter(next, entry);
      return;
    }
    std::vector<int> cycle{entry};
    for (; path_.back().line != next; retreat()) cycle.push_back(path_.back().arrived_by);
    cancel(cycle);
  }

  /// Returns a random edge to follow, or -1. Retired edges are removed from a line's list lazily.
  int pick_edge(Hop here) {
    std::vector<int>& edges = edges_[here.line];
    while (!edges.empty() && (edges.size() > 1 || edges.front() != here.arrived_by)) {
      int& edge = edges[random_.below(static_cast<std::uint32_t>(edges.size()))];
      if (is_retired_[edge]) {
        edge = edges.back();
        edges.pop_back();
      } else if (edge != here.arrived_by) {
        return edge;
      }
    }
    return -1;
  }

  void cancel(const std::vector<int>& cycle) {
    const std::size_t rising = random_.below(2);
    const auto limit = [&](std::size_t at) { return at % 2 == rising ? whole_[cycle[at]] : 0; };
    double step = std::numeric_limits<double>::infinity();
    for (std::size_t at = 0; at < cycle.size(); ++at) {
      step = std::min(step, std::abs(limit(at) - part_[cycle[at]]));
    }
    for (std::size_t at = 0; at < cycle.size(); ++at) {
      const int entry = cycle[at];
      if (std::abs(limit(at) - part_[entry]) <= step + 1e-13 * whole_[entry]) {
        part_[entry] = limit(at);
        is_retired_[entry] = true;
      } else {
        part_[entry] += at % 2 == rising ? step : -step;
      }
    }
  }

  const Matrix& matrix_;
  const std::vector<double>& whole_;
  std::vector<double>& part_;
  Random& random_;
  std::vector<std::vector<int>> edges_;
  std::vector<bool> is_retired_;
  std::vector<Hop> path_;
  std::vector<int> depth_of_;
};

Matchings decompose_part(const Matrix& matrix, const std::vector<double>& part) {
  std::vector<Demand> demands;
  std::vector<int> entry_in_whole;
  for (int entry = 0; entry < matrix.entries(); ++entry) {
    if (part[entry] <= 0) continue;
    demands.push_back({matrix.row(entry), matrix.column(entry), part[entry]});
    entry_in_whole.push_back(entry);
  }
  Matchings matchings = decompose_by_degree(Matrix(matrix.ports(), std::move(demands)));
  for (Matching& matching : matchings) {
    for (int& entry : matching.entries) entry = entry_in_whole[entry];
  }
  return matchings;
}

}  // namespace

std::vector<double> take_sparse_part(const Matrix& matrix, std::vector<double>& remainder,
                                     int parts_left, Random& random) {
  std::vector<double> part = remainder;
  for (double& time : part) time /= parts_left;
  if (parts_left > 1) CycleCanceller(matrix, remainder, part, random).cancel_all();
  for (int entry = 0; entry < matrix.entries(); ++entry) remainder[entry] -= part[entry];
  return part;
}

Layout schedule_sparse_parts(const Matrix& matrix, int switches, Random& random) {
  std::vector<double> remainder = matrix.times();
  Layout layout;
  for (int left = switches; left > 0; --left) {
    layout.push_back(decompose_part(matrix, take_sparse_part(matrix, remainder, left, random)));
  }
  return layout;
}

}  // namespace sennit::optical
