#include "workload/fabric_work.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "collective/padded_composer.h"

namespace sennit::workload {
namespace {

using collective::Graph;
using collective::Reach;
using FabricPlan = LoweredCollective::FabricPlan;

/// A ring never changes its peers, and most messages of rings and trees stay below the spines.
MessageCost cost_in_site(const Cluster& cluster, Graph graph) {
  const auto [latency, rate] = cluster.fabric;
  return {latency + (graph == Graph::kRing ? 0s : cluster.switching),
          scaled(rate, graph == Graph::kRing || graph == Graph::kTree ? 1 : cluster.taper)};
}

/// A chunk's crossing ends when it is acknowledged, which takes the long way back.
FabricWork::Stage crossing(const Cluster& cluster, int steps, double nic_bytes,
                           double route_bytes) {
  return {steps, (steps + 1) * cluster.long_haul.latency +
                     std::max(PlanCost::time_for(nic_bytes, cluster.fabric.rate),
                              PlanCost::time_for(route_bytes, cluster.long_haul.rate))};
}

/// The share of the root's traffic that takes its NIC, in a plan over all members.
double share_off_node(const collective::Spec& spec, const collective::Hierarchy& hierarchy) {
  const collective::Plan plan(spec);
  collective::Step step;
  double all = 0;
  double off_node = 0;
  for (const collective::Wave& wave : plan.waves()) {
    plan.fill_wave(spec.root, wave, step);
    for (const collective::Transfer& transfer : step.sends.empty() ? step.receives : step.sends) {
      const bool stays = hierarchy.node_of(transfer.peer) == hierarchy.node_of(spec.root);
      all += static_cast<double>(transfer.count);
      off_node += stays ? 0 : static_cast<double>(transfer.count);
    }
  }
  // A chain that starts inside the node leaves it through another member.
  return off_node > 0 ? off_node / all : 1;
}

/// Neighbouring pieces often go to the same node, and then travel as one message.
void merge_messages(LoweredCollective::Exchange& exchange) {
  std::map<int, Bytes> sizes;
  for (const auto [node, size] : exchange.sends) sizes[node] += size;
  exchange.sends.clear();
  for (const auto& [node, size] : sizes) exchange.sends.push_back({node, size});
  std::vector<int>& sources = exchange.sources;
  std::ranges::sort(sources);
  sources.erase(std::ranges::unique(sources).begin(), sources.end());
}

/// Gathers each node's plans, and the most that any node pays before, at and after the crossing.
class NodePlanner {
 public:
  NodePlanner(const Cluster& cluster, const collective::Hierarchy& hierarchy,
              const SpecMaker& spec_of)
      : cluster_(cluster),
        hierarchy_(hierarchy),
        spec_of_(spec_of),
        route_bytes_(static_cast<std::size_t>(hierarchy.sites()) * hierarchy.sites()) {}

  void add_node(const collective::PaddedComposer& composer) {
    const auto node = static_cast<int>(by_node_.size());
    by_node_.emplace_back();
    in_site_ = sent_ = received_ = 0;
    FabricParts parts([&](const collective::Subcollective& part) {
      part.reach == Reach::kAcrossSites ? add_messages(node, part) : add_plan(node, part);
    });
    composer.compose(hierarchy_.rank_at(node, 0), parts);
    for (FabricPlan& plan : by_node_.back()) std::ranges::for_each(plan.exchanges, merge_messages);
    most_across_ = std::max({most_across_, sent_, received_});
    most_in_all_ = std::max(most_in_all_, in_site_ + std::max(sent_, received_));
  }

  FabricWork finish() && {
    FabricWork work{
        .plans = by_node_.front(), .nic_bytes = most_in_all_, .posts = posts_[0] + posts_[1]};
    if (hierarchy_.sites() > 1) {
      stages_[1] = crossing(cluster_, stages_[1].steps, most_across_,
                            std::ranges::max(route_bytes_) * hierarchy_.rails());
      work.plans_by_node = std::make_shared<decltype(by_node_)>(std::move(by_node_));
    }
    work.stages.assign(stages_.begin(), stages_.end());
    return work;
  }

 private:
  void add_plan(int node, const collective::Subcollective& part) {
    const int site = hierarchy_.site_of(node);
    const bool comes_after = part.operation == collective::Operation::kAllGather ||
                             part.operation == collective::Operation::kReduce;
    auto& [spec, cost] = of_site_[comes_after ? 1 : 0];
    if (node == hierarchy_.first_node(site)) {
      spec = spec_of_(part, hierarchy_.nodes_in(site));
      cost = cost_of(spec);
      int& posts = posts_[comes_after ? 1 : 0];
      posts = std::max(posts, cost.posts);
      FabricWork::Stage& stage = stages_[comes_after ? 2 : 0];
      stage = {std::max(stage.steps, cost.steps),
               std::max(stage.time, cost.at(cost_in_site(cluster_, spec.algorithm->graph)))};
    }
    by_node_[node].push_back({part.reach, spec});
    in_site_ += cost.bytes;
  }

  void add_messages(int node, const collective::Subcollective& part) {
    const collective::Plan plan(spec_of_(part, hierarchy_.sites()));
    LoweredCollective::Plans& plans = by_node_[node];
    if (plans.empty() || plans.back().reach != part.reach) {
      plans.push_back({part.reach, plan.spec()});
    } else {
      plans.back().spec.elements += plan.spec().elements;
    }
    stages_[1].steps = plan.step_count();
    plans.back().exchanges.resize(plan.step_count());
    const int site = hierarchy_.site_of(node);
    for (int step = 0; step < plan.step_count(); ++step) {
      LoweredCollective::Exchange& exchange = plans.back().exchanges[step];
      plan.fill_step(site, step, step_);
      for (const collective::Transfer& send : step_.sends) {
        exchange.sends.push_back({hierarchy_.node_of(part.members[send.peer]), send.count});
        sent_ += static_cast<double>(send.count);
        route_bytes_[site * hierarchy_.sites() + send.peer] += static_cast<double>(send.count);
      }
      for (const collective::Transfer& receive : step_.receives) {
        exchange.sources.push_back(hierarchy_.node_of(part.members[receive.peer]));
        received_ += static_cast<double>(receive.count);
      }
    }
  }

  const Cluster& cluster_;
  const collective::Hierarchy& hierarchy_;
  const SpecMaker& spec_of_;
  std::vector<LoweredCollective::Plans> by_node_;
  std::array<FabricWork::Stage, 3> stages_{};
  /// The plans of the site at hand, before the crossing and after it.
  std::array<std::pair<collective::Spec, PlanCost>, 2> of_site_{};
  std::array<int, 2> posts_{};       // The most of any site, in each of those.
  std::vector<double> route_bytes_;  // Of one rail, from each site to each.
  collective::Step step_;
  // The bytes of the node at hand, and the most of any.
  double in_site_ = 0;
  double sent_ = 0;
  double received_ = 0;
  double most_across_ = 0;
  double most_in_all_ = 0;
};

}  // namespace

FabricWork fabric_work(const Cluster& cluster, const collective::Hierarchy& hierarchy,
                       LoweredCollective::Plans plans) {
  FabricWork work{.plans = std::move(plans)};
  for (const FabricPlan& plan : work.plans) {
    PlanCost cost = cost_of(plan.spec);
    const collective::Operation operation = plan.spec.operation;
    const bool goes_straight =
        is_personalized(operation) && !relays(operation, *plan.spec.algorithm);
    if (plan.reach == Reach::kAll && (has_root(operation) || goes_straight)) {
      cost.bytes *= share_off_node(plan.spec, hierarchy);
    }
    work.nic_bytes += cost.bytes;
    if (plan.reach != Reach::kAcrossSites) {
      work.posts += cost.posts;
      work.stages.push_back(
          {cost.steps, cost.at(cost_in_site(cluster, plan.spec.algorithm->graph))});
      continue;
    }
    const double sites = hierarchy.sites();
    work.stages.push_back(crossing(cluster, cost.steps, cost.bytes,
                                   cost.bytes * hierarchy.ranks() / sites / (sites - 1)));
  }
  return work;
}

FabricWork fabric_work(const Cluster& cluster, const collective::Hierarchy& hierarchy,
                       const collective::Composition& composition, const SpecMaker& spec_of) {
  const collective::PaddedComposer composer(composition, hierarchy);
  NodePlanner planner(cluster, hierarchy, spec_of);
  // In one site, all nodes have the same plans.
  const int nodes = hierarchy.sites() > 1 ? hierarchy.nodes() : 1;
  for (int node = 0; node < nodes; ++node) planner.add_node(composer);
  return std::move(planner).finish();
}

Bandwidth scaled(Bandwidth rate, double factor) {
  return Bandwidth::from_bits_per_second(std::max<std::int64_t>(
      1, std::llround(static_cast<double>(rate.bits_per_second()) * factor)));
}

}  // namespace sennit::workload
