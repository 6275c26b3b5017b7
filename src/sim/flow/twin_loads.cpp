#include "sim/flow/twin_loads.h"

#include <map>

namespace sennit::sim::flow {

std::span<const Use> TwinLoads::uses_of(Instant now, const ActiveLoad& active) {
  Path& path = *active.path;
  const Fold::Ties* twins = active.load.twins;
  if (twins == nullptr) return path.uses;
  if (!path.folded_uses.empty()) return path.folded_uses;

  std::map<LinkId, double> weights;
  for (const Use& use : path.uses) {
    if (is_limit(use)) continue;
    weights[links_.representative(use.link)] +=
        1.0 * use.weight * copies_in(twins) / links_[links_.bundle_of(use.link)].twins;
  }
  // Which flows share a limit depends on both their ends, so limits are not folded.
  if (std::ranges::any_of(path.uses, [&](const Use& use) { return is_limit(use); })) {
    for (const TieId tie : twins->ids) {
      const ActiveLoad twin = twin_of(now, active, tie);
      for (const Use& use : twin.path->uses) {
        if (is_limit(use)) weights[use.link] += use.weight;
      }
    }
  }
  for (const auto& [link, weight] : weights) {
    path.folded_uses.push_back({link, static_cast<float>(weight)});
  }
  return path.folded_uses;
}

std::vector<TieId> TwinLoads::on_link(const ActiveLoad& active, LinkId link) const {
  const Bundle& bundle = links_[links_.bundle_of(link)];
  if (bundle.twins == 1) return active.load.twins->ids;
  return fold_.touching(*active.load.twins, bundle.place);
}

bool TwinLoads::is_own(const ActiveLoad& active, TieId tie) const {
  const Load& load = active.load;
  if (load.is_wave()) return tie == load.twins->ids.front();
  const Placement& placement = simulation_.jobs[load.job].placement;
  return placement.gpu_of(fold_.group_of(tie).rank_of(0)) == active.message.from;
}

ActiveLoad TwinLoads::twin_of(Instant now, const ActiveLoad& active, TieId tie) {
  const workload::Group& group = fold_.group_of(tie);
  ActiveLoad twin = active;
  Load& load = twin.load;
  if (load.is_wave()) {
    load.waves = flow_cache_.place_like(*load.collective, group).last(load.waves.size());
    load.flows = load.waves.front().flows;
  } else {
    const Placement& placement = simulation_.jobs[load.job].placement;
    twin.message.from = placement.gpu_of(group.rank_of(0));
    twin.message.to = placement.gpu_of(group.rank_of(1));
  }
  Load found = load;
  found.flows = twin.flows();
  twin.path = paths_.find(now, found);
  return twin;
}

}  // namespace sennit::sim::flow
