#pragma once

#include <algorithm>
#include <vector>

#include "sim/sampling/samples.h"

namespace sennit::sim {

/// Every percentile, and finer quantiles in the tail. Sorts `times`.
inline std::vector<Quantile> quantiles_of(std::vector<Duration>& times) {
  std::ranges::sort(times);
  const std::int64_t count = std::ssize(times);
  std::vector<Quantile> quantiles;
  for (std::int64_t rank = 1; rank <= count;) {
    quantiles.push_back({static_cast<double>(rank) / static_cast<double>(count), times[rank - 1]});
    rank += std::max<std::int64_t>(std::min(count / 100, (count - rank) / 4), 1);
  }
  return quantiles;
}

}  // namespace sennit::sim
