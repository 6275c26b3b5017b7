#pragma once

#include "collective/compose.h"
#include "workload/cluster.h"
#include "workload/plan_cost.h"

namespace sennit::workload {

/// The part of a collective that crosses the fabric, and what one chunk of it costs there.
struct FabricWork {
  struct Stage {
    int steps = 0;
    Duration time{};  // On an idle fabric.
  };

  LoweredCollective::Plans plans{};
  std::shared_ptr<const std::vector<LoweredCollective::Plans>> plans_by_node{};
  int chunks = 1;
  std::vector<Stage> stages{};
  double nic_bytes = 0;    // Through the busiest member.
  std::int64_t posts = 0;  // As in PlanCost.
};

/// Makes the spec of a plan in which so many ranks run a part of a composition.
using SpecMaker = std::function<collective::Spec(const collective::Subcollective&, int ranks)>;

/// For plans that every node runs alike.
FabricWork fabric_work(const Cluster& cluster, const collective::Hierarchy& hierarchy,
                       LoweredCollective::Plans plans);

/// For a padded composition, in which each node may have plans of its own.
FabricWork fabric_work(const Cluster& cluster, const collective::Hierarchy& hierarchy,
                       const collective::Composition& composition, const SpecMaker& spec_of);

/// Hears only the parts of a composition that leave the node.
class FabricParts final : public collective::CompositionListener {
 public:
  explicit FabricParts(std::function<void(const collective::Subcollective&)> visit)
      : visit_(std::move(visit)) {}

  void need_scratch(std::int64_t /*count*/) override {}
  void copy(collective::Location /*from*/, collective::Location /*to*/,
            std::int64_t /*count*/) override {}
  [[nodiscard]] bool needs_copies() const override { return false; }
  void run(const collective::Subcollective& part) override {
    if (part.reach != collective::Reach::kNode) visit_(part);
  }

 private:
  std::function<void(const collective::Subcollective&)> visit_;
};

/// Returns a share of a rate, and never 0.
Bandwidth scaled(Bandwidth rate, double factor);

}  // namespace sennit::workload
