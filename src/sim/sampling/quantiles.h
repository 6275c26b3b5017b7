#pragma once

#include <algorithm>
#include <vector>

#include "sim/exec/flow_times.h"
#include "sim/sampling/samples.h"

namespace sennit::sim {

/// Every percentile, and finer quantiles in the tail. Sorts `times`.
inline std::vector<Quantile> quantiles_of(FlowTimes& times) {
  const std::int64_t count = times.size();
  auto run = times.sorted().begin();
  std::int64_t before = 0;
  std::vector<Quantile> quantiles;
  for (std::int64_t rank = 1; rank <= count;) {
    while (before + run->count < rank) before += run++->count;
    quantiles.push_back({static_cast<double>(rank) / static_cast<double>(count), run->time});
    rank += std::max<std::int64_t>(std::min(count / 100, (count - rank) / 4), 1);
  }
  return quantiles;
}

}  // namespace sennit::sim
