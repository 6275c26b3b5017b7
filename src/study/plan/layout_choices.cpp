// The choices at each level of a LayoutSpace. They only spare the search from layouts that the
// scenario's reader would refuse, and that reader has the last word.

#include <algorithm>

#include "core/random.h"
#include "study/plan/layout_space.h"

namespace sennit::study {
namespace {

using training::ParallelGrid;

constexpr int kMaxUnevenInterleave = 8;

std::vector<int> divisors_of(int whole) {
  std::vector<int> divisors;
  for (int low = 1; low <= whole / low; ++low) {
    if (whole % low != 0) continue;
    divisors.push_back(low);
    if (low != whole / low) divisors.push_back(whole / low);
  }
  std::ranges::sort(divisors);
  return divisors;
}

/// Tells schedules apart by how their first and last stages begin and end.
std::uint64_t signature_of(const training::TrainingSetup& setup) {
  const std::int64_t ends = std::int64_t{4} * setup.chunks();
  std::uint64_t hash = hash_of(setup.interleave);
  for (const int stage : {0, setup.grid.pp - 1}) {
    const auto order = setup.schedule->order(setup.shape(), stage);
    for (std::int64_t index = 0; index < std::min(ends, order->length()); ++index) {
      hash = hash_of(hash, order->at(index).form(), order->at(order->length() - 1 - index).form());
    }
  }
  return hash;
}

}  // namespace

bool LayoutSpace::allows(std::string_view key, int value) const {
  const auto fixed = fixed_.find(key);
  return fixed == fixed_.end() || fixed->second == value;
}

std::vector<int> LayoutSpace::options(std::string_view key, int whole) const {
  std::vector<int> divisors = divisors_of(whole);
  std::erase_if(divisors, [&](int divisor) { return !allows(key, divisor); });
  return divisors;
}

bool LayoutSpace::suits_heads(const ParallelGrid& grid) const {
  const auto divides = [&](int heads, int shared) {
    return heads % grid.tp == 0 && (shared % grid.tp == 0 || grid.tp % shared == 0);
  };
  const bool trades_heads =
      setup_.software.context_exchange == training::ContextExchange::kAllToAll;
  return std::ranges::all_of(setup_.model.kinds, [&](const training::Layer& kind) {
    const auto& [attention, recurrence] = std::tie(kind.attention, kind.recurrence);
    return (!attention || (divides(attention->heads, attention->kv_heads) &&
                           (!trades_heads || attention->heads / grid.tp % grid.cp == 0))) &&
           (!recurrence || divides(recurrence->heads, recurrence->groups));
  });
}

bool LayoutSpace::suits_sites(const ParallelGrid& grid) const {
  const auto crosses = [&](std::string_view kind, int whole) {
    return (setup_.across_sites.empty() || setup_.across_sites == kind) &&
           std::ranges::all_of(site_sizes_, [&](int gpus) { return gpus % whole == 0; });
  };
  return site_sizes_.size() == 1 || crosses("data", grid.ranks() / grid.dp) ||
         (!setup_.diloco && crosses("pipeline", grid.stage_size()));
}

std::vector<ParallelGrid> LayoutSpace::dense_grids() const {
  const int ranks = reader_.context().ranks;
  std::vector<ParallelGrid> grids;
  for (const int tp : options("tp", ranks)) {
    for (const int cp : options("cp", std::gcd(ranks / tp, setup_.sequence))) {
      for (const int pp : options("pp", ranks / tp / cp)) {
        const ParallelGrid grid{.tp = tp,
                                .cp = cp,
                                .dp = ranks / tp / cp / pp,
                                .pp = pp,
                                .expert_tp = tp,
                                .islands = setup_.grid.islands};
        if (pp <= setup_.model.layers + 2 && allows("dp", grid.dp) &&
            setup_.global_batch % grid.dp == 0 && suits_heads(grid) && suits_sites(grid)) {
          grids.push_back(grid);
        }
      }
    }
  }
  return grids;
}

std::vector<ParallelGrid> LayoutSpace::with_experts(ParallelGrid grid) const {
  if (!setup_.model.experts)
    return allows("ep", 1) ? std::vector{grid} : std::vector<ParallelGrid>();
  const double skew = setup_.expert_skew.empty() ? 1 : std::ranges::max(setup_.expert_skew);
  std::vector<ParallelGrid> grids;
  for (const int parts : options("expert_tp", grid.tp)) {
    grid.expert_tp = parts;
    for (const int ep :
         options("ep", std::gcd(setup_.model.experts->count, grid.island_size() / parts))) {
      grid.ep = ep;
      if (skew <= ep) grids.push_back(grid);
    }
  }
  return grids;
}

std::vector<Layout> LayoutSpace::degrees(const std::function<bool()>& go_on) const {
  std::vector<Layout> layouts;
  for (const ParallelGrid& dense : dense_grids()) {
    if (!go_on()) break;
    const std::vector<int> sizes = options("micro_batch", setup_.global_batch / dense.dp);
    for (const ParallelGrid& grid : with_experts(dense)) {
      for (const int micro_batch : sizes) layouts.push_back({grid, micro_batch});
    }
  }
  return layouts;
}

std::vector<int> LayoutSpace::replica_counts(const Layout& layout) const {
  const int ranks = layout.grid.size_of(training::ParallelAxis::kData);
  std::set<int> counts{1};
  if (fixed_.contains("shard_replicas")) {
    counts = {fixed_.at("shard_replicas")};
  } else {
    counts.insert(static_cast<int>(site_sizes_.size()) / layout.grid.islands);
    const int stage = layout.grid.island_size();
    for (int gpus = setup_.node.gpus; layout.reshards && gpus < stage; gpus *= 4) {
      if (stage % gpus == 0 && gpus > layout.grid.tp) counts.insert(stage / gpus);
    }
  }
  std::erase_if(counts, [&](int count) {
    return ranks % count != 0 || (count > 1 && layout.sharding == training::Sharding::kNone);
  });
  return {counts.begin(), counts.end()};
}

std::vector<Layout> LayoutSpace::shardings(Layout layout) {
  using enum training::Sharding;
  std::vector<Layout> layouts;
  bool has_optimizer = false;
  const bool has_peers = layout.grid.size_of(training::ParallelAxis::kShard) > 1 ||
                         layout.grid.size_of(training::ParallelAxis::kExpertShard) > 1;
  for (const auto& [sharding, reshards] :
       {std::pair(kOptimizer, false), {kFull, false}, {kFull, true}, {kNone, false}}) {
    // With one rank there is nothing to shard. Full sharding that keeps the parameters gathered
    // moves the same bytes as sharding of the optimizer, apart from a tied embedding's.
    if (!layouts.empty() && !has_peers) break;
    if (sharding == kFull && !reshards && has_optimizer && !setup_.model.tied) continue;
    if (!allows("sharding", static_cast<int>(sharding)) || !allows("reshard", reshards ? 1 : 0) ||
        (fixed_.contains("reshard") && sharding != kFull)) {
      continue;
    }
    layout.sharding = sharding;
    layout.reshards = reshards;
    for (const int replicas : replica_counts(layout)) {
      layout.grid.replicas = replicas;
      if (!suits_framework(layout, Settled::kSharding)) continue;
      has_optimizer = has_optimizer || sharding == kOptimizer;
      if (could_fit(layout)) layouts.push_back(layout);
    }
  }
  return layouts;
}

std::vector<int> LayoutSpace::interleaves(const Layout& layout) const {
  const int stages = layout.grid.pp;
  const int layers = setup_.model.layers;
  if (stages == 1) return allows("interleave", 1) ? std::vector{1} : std::vector<int>();
  if (fixed_.contains("interleave")) return {fixed_.at("interleave")};
  if (!fixed_layers_.empty()) return {ceil_div(static_cast<int>(fixed_layers_.size()), stages)};
  std::vector<int> counts;
  for (int count = 1; count * stages <= layers + 2; ++count) {
    const int chunks = count * stages;
    if (count <= kMaxUnevenInterleave || layers % chunks == 0 || (layers + 2) % chunks == 0) {
      counts.push_back(count);
    }
  }
  return counts;
}

std::vector<std::vector<int>> LayoutSpace::splits(Layout layout) {
  const int layers = setup_.model.layers;
  const std::int64_t chunks = std::int64_t{layout.grid.pp} * layout.interleave;
  if (!fixed_layers_.empty()) {
    const bool is_whole = std::accumulate(fixed_layers_.begin(), fixed_layers_.end(), 0) == layers;
    if (is_whole && std::ssize(fixed_layers_) == chunks) return {fixed_layers_};
    return {};
  }
  if (chunks > layers + 2) return {};
  std::vector<std::vector<int>> lists{
      split_layers(setup_.model, setup_.sequence, static_cast<int>(chunks))};
  if (chunks == 1) return lists;
  layout.stage_layers = lists.front();
  std::vector<int> balanced = balanced_split(setup_of(layout), traffic_);
  if (balanced != lists.front()) lists.push_back(std::move(balanced));
  return lists;
}

std::vector<Layout> LayoutSpace::pipelines(Layout layout) {
  std::vector<Layout> layouts;
  std::set<std::uint64_t> orders;
  const std::vector<int> counts = interleaves(layout);
  for (const auto& [name, schedule] : schedules_) {
    // Without a pipeline, no order is faster or smaller than the first.
    if (layout.grid.pp == 1 && !layouts.empty()) break;
    layout.schedule = name;
    for (const int interleave : counts) {
      layout.interleave = interleave;
      const training::PipelineShape shape = setup_of(layout).shape();
      if (schedule->interleave().value_or(interleave) != interleave ||
          !schedule->objection(shape).empty() || !suits_framework(layout, Settled::kPipeline)) {
        continue;
      }
      const std::vector<std::vector<int>> lists = splits(layout);
      if (lists.empty()) continue;
      const bool is_new = orders.insert(signature_of(setup_of(layout))).second;
      if (!is_new && !schedule->adapts(shape, site_sizes_.size() > 1)) continue;
      for (const std::vector<int>& split : lists) {
        layouts.push_back(layout);
        layouts.back().stage_layers = split;
      }
    }
  }
  return layouts;
}

std::optional<Layout> LayoutSpace::with_fewest_layers(Layout layout) {
  const bool is_fixed = fixed_.contains("recompute_layers");
  if (is_fixed) layout.recompute_layers = fixed_.at("recompute_layers");
  if (!suits_framework(layout, Settled::kAll) || !fits(layout)) return std::nullopt;
  if (is_fixed) return layout;
  Layout fewer = layout;
  int enough = std::max(std::ranges::max(layout.stage_layers),
                        layout.stage_layers.back() + setup_.model.prediction_layers);
  for (int lacking = 0; enough - lacking > 1;) {
    fewer.recompute_layers = (lacking + enough) / 2;
    if (!suits_framework(fewer, Settled::kAll)) break;
    if (fits(fewer)) {
      enough = layout.recompute_layers = fewer.recompute_layers;
    } else {
      lacking = fewer.recompute_layers;
    }
  }
  return layout;
}

std::vector<Layout> LayoutSpace::recomputations(Layout layout) {
  using enum training::Recompute;
  if (allows("recompute", static_cast<int>(kNone)) && !fixed_.contains("recompute_layers") &&
      fits(layout)) {
    return {layout};
  }
  std::vector<Layout> layouts;
  for (const training::Recompute recompute : {kSelective, kFull}) {
    if (!allows("recompute", static_cast<int>(recompute))) continue;
    layout.recompute = recompute;
    if (std::optional<Layout> fitting = with_fewest_layers(layout)) layouts.push_back(*fitting);
  }
  return layouts;
}

}  // namespace sennit::study
