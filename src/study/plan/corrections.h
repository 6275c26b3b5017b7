#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "study/plan/layout.h"

namespace sennit::study {

/// Learns how simulated steps differ from their estimates, which know nothing of contention, faults
/// or other jobs. Each trait of a layout, such as its `ep` or its schedule, multiplies the step by
/// a factor, and ridge regression finds the factors.
class Corrections {
 public:
  /// `ratio` is the simulated step over its estimate.
  void add(const Layout& layout, double ratio);
  void fit();

  /// The ratio to expect of the best layout below a node. It errs on the low side where traits are
  /// new, so that they get tried.
  [[nodiscard]] double ratio_for(const Layout& layout, Settled settled) const;

 private:
  static constexpr std::size_t kTraits = 12;
  using Traits = std::array<std::uint64_t, kTraits>;

  struct Effect {
    double log_factor = 0;
    std::vector<std::size_t> samples;
  };

  static Traits traits_of(const Layout& layout);

  std::vector<double> log_ratios_;
  std::array<std::unordered_map<std::uint64_t, Effect>, kTraits> effects_;
  std::array<double, kTraits> least_effects_{};
  double mean_ = 0;
  double deviation_ = 0;
};

}  // namespace sennit::study
