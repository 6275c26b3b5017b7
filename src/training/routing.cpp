#include "training/routing.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "training/chunks.h"

namespace sennit::training {
namespace {

/// Layers take this many orders of busy GPUs in turn. Each is one more all-to-all to plan.
constexpr int kLoadOrders = 4;

/// A GPU's load is the sum of its experts', so its spread falls with the root of their number. The
/// greatest of n such loads lies about sqrt(2 ln n) deviations above the mean.
double natural_skew(const TrainingSetup& setup) {
  const Experts& experts = *setup.model.experts;
  const double gpus = setup.grid.ep;
  const double skew =
      1 + setup.software.expert_spread * std::sqrt(2 * std::log(gpus) * gpus / experts.count);
  return std::min({skew, gpus, 1.0 * experts.count / experts.top_k});
}

}  // namespace

ExpertLoad expert_load_of(const TrainingSetup& setup, int layer) {
  const std::vector<double>& skews = setup.expert_skew;
  const double peak = skews.empty() ? natural_skew(setup) : skews[layer % skews.size()];
  // Every layer waits for its busiest GPU. Merged layers wait once, so that GPU must be the same.
  return {peak, peak == 1 || setup.merge_layers ? 0 : layer % kLoadOrders};
}

std::vector<double> loads_of(ExpertLoad load, int members, std::uint64_t seed) {
  return skewed_loads(members, load.peak, seed + load.order);
}

int busiest_member(const TrainingSetup& setup, int stage) {
  const std::vector<LayerRange> ranges = layer_ranges_of(setup);
  std::map<ExpertLoad, int> layers_with;
  for (const int chunk : chunks_on(setup, stage)) {
    const LayerRange& range = ranges[chunk % ranges.size()];
    for (int layer = range.begin; layer < range.end; ++layer) {
      if (setup.model.has_experts(layer)) ++layers_with[expert_load_of(setup, layer)];
    }
  }
  std::vector<double> sums(setup.grid.ep);
  for (const auto& [load, layers] : layers_with) {
    if (load.peak == 1) continue;
    const std::vector<double> loads = loads_of(load, setup.grid.ep, setup.seed);
    for (std::size_t member = 0; member < sums.size(); ++member) {
      sums[member] += layers * loads[member];
    }
  }
  return static_cast<int>(std::ranges::max_element(sums) - sums.begin());
}

double copies_of_token(const TrainingSetup& setup) {
  const Experts& experts = *setup.model.experts;
  if (setup.software.dispatch == Dispatch::kAllToAll) return experts.top_k;
  const int nodes = setup.expert_nodes;
  // Between nodes, one copy reaches a node and is passed on there. In one, it reaches a GPU.
  const double places = nodes > 1 ? nodes : setup.grid.ep;
  const double elsewhere = experts.count * (1 - 1 / places);
  double missed = 1;
  for (int pick = 0; pick < experts.top_k; ++pick) {
    missed *= std::max(0.0, elsewhere - pick) / (experts.count - pick);
  }
  const double visited = places * (1 - missed);
  return nodes > 1 && experts.top_groups > 0 ? std::min<double>(visited, experts.top_groups)
                                             : visited;
}

}  // namespace sennit::training
