#include "workload/lowering_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/error.h"
#include "core/random.h"
#include "workload/cost_model.h"

namespace sennit::workload {
namespace {

/// The length of the runs of equal values, if all are as long and no value has two. Otherwise 0.
int even_run(const std::vector<int>& values) {
  const auto length =
      std::ranges::find_if(values, [&](int value) { return value != values[0]; }) - values.begin();
  if (std::ssize(values) % length != 0) return 0;
  std::set<int> seen;
  for (std::ptrdiff_t index = 0; index < std::ssize(values); ++index) {
    const bool fits = index % length == 0 ? seen.insert(values[index]).second
                                          : values[index] == values[index - 1];
    if (!fits) return 0;
  }
  return static_cast<int>(length);
}

collective::Layout layout_of(const Cluster& cluster, const Group& group) {
  std::vector<int> nodes;
  std::vector<int> sites;
  for (int member = 0; member < group.size; ++member) {
    const auto [node, site] = cluster.place_of(group.rank_of(member));
    nodes.push_back(node);
    sites.push_back(site);
  }
  const int per_node = std::max(even_run(nodes), 1);
  const int per_site = even_run(sites) > 0 ? even_run(sites) : group.size;
  return {per_node, per_site / per_node, group.size / per_site};
}

}  // namespace

const LoweredCollective& LoweringCache::lower(const Request& request, const Group& group) {
  const collective::Layout layout = layout_of(cluster_, group);
  for (auto [entry, end] = entries_.equal_range(request.size); entry != end; ++entry) {
    const auto& [known, lowered] = entry->second;
    if (known == request && lowered.layout == layout) return lowered;
  }
  const auto names = cluster_.tuner.names(request.operation);
  Request kept = request;  // With a name that outlives the caller's.
  if (const auto name = std::ranges::find(names, request.algorithm); name != names.end()) {
    kept.algorithm = *name;
  }
  return entries_.emplace(request.size, Entry{kept, make(kept, layout)})->second.lowered;
}

LoweredCollective LoweringCache::make(const Request& request, collective::Layout layout) {
  const bool is_auto = request.algorithm == collective::kAuto;
  if (layout.members() == 1) return {.algorithm = is_auto ? "ring" : request.algorithm};
  if (request.precision == Precision::kFp8BetweenSites && layout.sites > 1 && !is_auto &&
      request.algorithm != collective::kHierarchical) {
    throw InputError(R"(has no step between sites alone for FP8; write "hierarchical")");
  }
  CostModel costs(cluster_, request, layout, guard_);
  return costs.lower(cluster_.tuner.choose(request.operation, request.algorithm, costs));
}

std::vector<double> skewed_loads(int members, double peak, std::uint64_t seed) {
  std::vector<double> loads(members);
  const auto fill = [&](double exponent) {
    for (int index = 0; index < members; ++index) loads[index] = std::pow(index + 1, -exponent);
    const double mean = std::accumulate(loads.begin(), loads.end(), 0.0) / members;
    for (double& load : loads) load /= mean;
  };
  double low = 0;
  double high = 64;
  for (int halving = 0; halving < 48; ++halving) {
    fill((low + high) / 2);
    (loads[0] > peak ? high : low) = (low + high) / 2;
  }
  fill(low);
  Random(seed).shuffle(std::span(loads));
  return loads;
}

}  // namespace sennit::workload
