#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "sim/exec/repeat.h"
#include "sim/sampling/samples.h"
#include "sim/sampling/series.h"

namespace sennit::sim {

/// Payload across the fabric over time, by traffic class.
class Throughput {
 public:
  Throughput(std::size_t classes, Duration finest_bin)
      : finest_bin_(finest_bin), classes_(classes, Series(finest_bin)) {}

  void add(int traffic_class, Instant start, Instant end, double bytes) {
    classes_[traffic_class].add(start, end, bytes);
    if (!step_) return;
    step_class_ = traffic_class;
    step_->add(std::max(start - step_start_, Instant{}), std::max(end - step_start_, Instant{}),
               bytes);
  }

  /// For a lone job whose steps may repeat.
  void begin_step(Instant now) {
    step_.emplace(finest_bin_);
    step_start_ = now.time_since_epoch();
  }

  void repeat_step(const Repeat& repeat) {
    const Duration bin =
        std::max(Series::bin_for(finest_bin_, Instant(repeat.period)), step_->bin());
    const std::vector<double> sums = step_->until(Instant(repeat.period), bin);
    for (int copy = 0; copy < repeat.count; ++copy) {
      const Instant start = repeat.at + repeat.period * copy;
      for (std::int64_t index = 0; index < std::ssize(sums); ++index) {
        classes_[step_class_].add(start + bin * index,
                                  start + std::min(bin * (index + 1), repeat.period), sums[index]);
      }
    }
  }

  /// Starts the samples of a run that ended at `end`.
  [[nodiscard]] Samples samples_until(Instant end) const {
    Samples samples{.bin = Series::bin_for(finest_bin_, end), .end = end.time_since_epoch()};
    for (const Series& series : classes_) samples.bin = std::max(samples.bin, series.bin());
    for (const Series& series : classes_) samples.payload.push_back(series.until(end, samples.bin));
    return samples;
  }

 private:
  Duration finest_bin_;
  std::vector<Series> classes_;
  std::optional<Series> step_;  // Its times count from the step's start.
  Duration step_start_{};
  int step_class_ = 0;
};

}  // namespace sennit::sim
