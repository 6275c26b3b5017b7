#include "study/plan/corrections.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.h"

namespace sennit::study {
namespace {

constexpr int kBackfittingRounds = 20;
constexpr double kRidge = 1;  // Each effect is drawn to 0 as if by this many samples.
/// Each trait that has not been seen lowers the ratio by this many standard deviations.
constexpr double kOptimism = 0.15;

/// How many of the traits are known at each step of Settled.
constexpr std::array<std::size_t, 5> kKnownTraits = {0, 7, 9, 12, 12};

}  // namespace

Corrections::Traits Corrections::traits_of(const Layout& layout) {
  const training::ParallelGrid& grid = layout.grid;
  const std::uint64_t degrees =
      hash_of(grid.tp, grid.cp, grid.pp, grid.ep, grid.expert_tp, layout.micro_batch);
  const std::uint64_t sharding = hash_of(0, layout.sharding, layout.reshards, grid.replicas > 1);
  const std::uint64_t schedule = std::accumulate(layout.schedule.begin(), layout.schedule.end(),
                                                 std::uint64_t{0}, hash_of<char>);
  return {hash_of(grid.tp),
          hash_of(grid.cp),
          hash_of(grid.pp),
          hash_of(grid.ep),
          hash_of(grid.expert_tp),
          hash_of(layout.micro_batch),
          degrees,
          sharding,
          hash_of(degrees, sharding),
          schedule,
          hash_of(layout.interleave),
          hash_of(degrees, schedule)};
}

void Corrections::add(const Layout& layout, double ratio) {
  const Traits traits = traits_of(layout);
  for (std::size_t trait = 0; trait < kTraits; ++trait) {
    effects_[trait][traits[trait]].samples.push_back(log_ratios_.size());
  }
  log_ratios_.push_back(std::log(ratio));
}

void Corrections::fit() {
  if (log_ratios_.empty()) return;
  const auto count = static_cast<double>(log_ratios_.size());
  mean_ = std::accumulate(log_ratios_.begin(), log_ratios_.end(), 0.0) / count;
  std::vector<double> residuals = log_ratios_;
  for (double& residual : residuals) residual -= mean_;
  deviation_ = std::sqrt(
      std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0) / count);
  // The effects of one trait share no sample, so their order does not matter.
  for (int round = 0; round < kBackfittingRounds; ++round) {
    for (std::size_t trait = 0; trait < kTraits; ++trait) {
      least_effects_[trait] = 0;
      for (auto& [value, effect] : effects_[trait]) {
        const double before = round == 0 ? 0 : effect.log_factor;
        double sum = 0;
        for (const std::size_t sample : effect.samples) sum += residuals[sample] + before;
        effect.log_factor = sum / (static_cast<double>(effect.samples.size()) + kRidge);
        for (const std::size_t sample : effect.samples)
          residuals[sample] += before - effect.log_factor;
        least_effects_[trait] = std::min(least_effects_[trait], effect.log_factor);
      }
    }
  }
}

double Corrections::ratio_for(const Layout& layout, Settled settled) const {
  const Traits traits = traits_of(layout);
  double sum = mean_;
  for (std::size_t trait = 0; trait < kTraits; ++trait) {
    const auto effect = effects_[trait].find(traits[trait]);
    if (trait >= kKnownTraits[static_cast<std::size_t>(settled)]) {
      sum += std::min(least_effects_[trait], -kOptimism * deviation_);
    } else {
      sum += effect == effects_[trait].end() ? -kOptimism * deviation_ : effect->second.log_factor;
    }
  }
  return std::exp(sum);
}

}  // namespace sennit::study
