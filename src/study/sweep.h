#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "study/batch.h"
#include "study/common_engine.h"
#include "study/grid.h"
#include "study/point.h"
#include "study/ruled_out.h"

namespace sennit::study {

struct Sweep {
  Grid grid;
  Value scenario;  // Of the first point that can run, with every default filled in.
  CommonEngine engine;
  std::vector<std::filesystem::path> inputs;
  /// By point: a hash of all that decides its outcome, under which it is stored. Empty if its input
  /// is bad.
  std::vector<std::string> keys;
  std::vector<std::optional<Point>> points;  // Absent until it has run.
  std::vector<std::size_t> own_faults;       // By point: how many of its faults some other lacks.

  /// Why a point that has run is not to be ranked.
  [[nodiscard]] std::vector<std::string> ruled_out(std::int64_t point) const {
    return reasons_against(points[point]->status, points[point]->figures, own_faults[point] > 0);
  }
};

/// A scenario and the grid over it: all that a process needs to run any point.
class SweepPlan {
 public:
  SweepPlan(const std::filesystem::path& scenario, Grid grid, bool allow_plugins = false);

  /// Reads every point and simulates none. Throws an InputError if none can run.
  Sweep prepare(const BatchOptions& options = {});

  /// `key` and `engine` come from prepare(), which may have run on another machine.
  Point run(std::int64_t point, const std::string& key, const std::string& engine, int threads);

 private:
  [[nodiscard]] scenario::Document document(std::int64_t point) const;
  [[nodiscard]] Point refused(const InputError& error) const;
  std::uint64_t fingerprint(const scenario::Document& document, const scenario::Scenario& scenario);
  /// Rewrites a message so that it does not depend on the folder that the sweep ran from.
  [[nodiscard]] std::string portable(std::string message) const;

  std::filesystem::path path_;
  std::filesystem::path folder_;
  TextFile file_;
  Grid grid_;
  bool allow_plugins_;
  std::map<std::filesystem::path, std::uint64_t> file_hashes_;
};

/// The names of all the points' figures, merged so that each point's order is kept.
std::vector<std::string> figure_names(const Sweep& sweep);

}  // namespace sennit::study
