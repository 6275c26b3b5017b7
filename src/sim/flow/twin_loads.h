#pragma once

#include "sim/flow/active_load.h"

namespace sennit::sim::flow {

/// The loads that a simulated one stands for. The solver has only the representative bundles, on
/// which a load weighs as much as all its twins together do on each bundle of the set.
class TwinLoads {
 public:
  TwinLoads(const Simulation& simulation, const Fold& fold, CollectiveFlowCache& flow_cache,
            Links& links, Paths& paths)
      : simulation_(simulation),
        fold_(fold),
        flow_cache_(flow_cache),
        links_(links),
        paths_(paths) {}

  /// What the solver is given for a load. It lasts as long as the load's path.
  std::span<const Use> uses_of(Instant now, const ActiveLoad& active);

  /// The ties of those of a load's twins that may use a link. The load must have twins.
  [[nodiscard]] std::vector<TieId> on_link(const ActiveLoad& active, LinkId link) const;

  /// Whether the load's own flows are those of this tie.
  [[nodiscard]] bool is_own(const ActiveLoad& active, TieId tie) const;

  /// Twins of one party wait for each other, so the unluckiest sets their pace. A collective's are
  /// all one party. A message's form one in each node, and the nodes' luck evens out over a step.
  [[nodiscard]] NodeId party_of(const ActiveLoad& twin) const {
    return twin.load.is_wave() ? 0 : twin.message.from / simulation_.scale_up.gpus;
  }
  [[nodiscard]] Copies copies_of(const Load& load) const {
    return {load.copies(),
            load.is_wave() ? 1 : std::max(load.copies() / simulation_.scale_up.gpus, 1)};
  }

  /// A load as it would be for one of its twins.
  ActiveLoad twin_of(Instant now, const ActiveLoad& active, TieId tie);

 private:
  [[nodiscard]] bool is_limit(const Use& use) const {
    return links_[links_.bundle_of(use.link)].links == 0;
  }

  const Simulation& simulation_;
  const Fold& fold_;
  CollectiveFlowCache& flow_cache_;
  Links& links_;
  Paths& paths_;
};

}  // namespace sennit::sim::flow
