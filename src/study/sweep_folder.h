#pragma once

#include <filesystem>
#include <string>

#include "study/sweep.h"

namespace sennit::study {

/// Where a sweep is kept. Each point is a file named by its key, so none is ever stale, a sweep
/// that grows reuses what it has, and any number of processes can share the folder with no lock.
class SweepFolder {
 public:
  /// Creates the folder if needed. Throws an InputError if it holds files that a sweep would
  /// overwrite and did not write.
  SweepFolder(std::filesystem::path path, const Sweep& sweep);

  [[nodiscard]] std::filesystem::path table_path() const { return path_ / "results.csv"; }
  [[nodiscard]] std::filesystem::path manifest_path() const { return path_ / "sweep.json"; }

  /// Loads the stored points that `sweep` lacks or has as failed. Returns whether any changed.
  bool load(Sweep& sweep) const;

  void store(const std::string& key, const Point& point) const;

  /// Writes sweep.json, and results.csv from every point that any process has stored. Until then,
  /// an earlier sweep's files stand as they were.
  void publish(Sweep& sweep) const;

 private:
  void check_ownership() const;
  [[nodiscard]] std::filesystem::path point_path(const std::string& key) const;

  std::filesystem::path path_;
};

}  // namespace sennit::study
