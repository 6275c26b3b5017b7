#pragma once

#include <vector>

#include "sennit/units.hpp"

namespace sennit::sim {

/// Amounts over a time whose end is not known. Bins merge in pairs whenever there are too many.
class Series {
 public:
  static constexpr std::int64_t kMaxBins = 400;

  explicit Series(Duration finest_bin) : bin_(finest_bin) {}

  /// Spreads `amount` evenly from `start` to `end`.
  void add(Instant start, Instant end, double amount);

  /// The bin of a series that began with `finest_bin` and has reached `end`.
  static Duration bin_for(Duration finest_bin, Instant end);

  /// The sums of the bins that begin before `end`. `bin` is bin() times a power of two.
  [[nodiscard]] std::vector<double> until(Instant end, Duration bin) const;

  [[nodiscard]] Duration bin() const { return bin_; }

 private:
  Duration bin_;
  std::vector<double> sums_;
};

}  // namespace sennit::sim
