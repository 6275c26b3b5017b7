#pragma once

#include <vector>

#include "sennit/units.hpp"

namespace sennit::sim {

/// How long each of a job's flows took. Many take the same time, and those are kept as one.
class FlowTimes {
 public:
  struct Run {
    Duration time;
    std::int64_t count;
  };

  void add(Duration time, std::int64_t count = 1) {
    if (runs_.empty() || runs_.back().time != time) runs_.push_back({time, 0});
    runs_.back().count += count;
    size_ += count;
  }
  /// Repeats the flows that were added since there were `size`. They must not have been reordered.
  void repeat_since(std::int64_t size, int count);
  void merge(FlowTimes&& other);

  [[nodiscard]] std::int64_t size() const { return size_; }

  /// The time of the `rank`th quickest flow, counted from 1.
  Duration at_rank(std::int64_t rank);
  const std::vector<Run>& sorted();

 private:
  std::vector<Run> runs_;
  std::int64_t size_ = 0;
};

}  // namespace sennit::sim
