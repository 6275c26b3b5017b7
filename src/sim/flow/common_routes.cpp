#include "sim/flow/common_routes.h"

#include <algorithm>

namespace sennit::sim::flow {
namespace {

/// In a large fabric most pairs of faults take less than this share of each other's remainder.
constexpr double kSlightLoss = 1.0 / 32;

}  // namespace

std::optional<BundleId> CommonRoutes::limit_for(Instant now, fabric::NodeId from, fabric::NodeId to,
                                                std::vector<BundleId> faulty) {
  std::erase_if(faulty, [&](BundleId id) { return links_[id].rate == links_[id].healthy_rate; });
  if (!can_add_up(faulty)) return std::nullopt;
  double healthy = kUnlimited;
  for (const BundleId id : faulty) healthy = std::min(healthy, links_[id].healthy_rate);
  const auto [entry, is_new] = limits_.try_emplace(faulty);
  Limit& limit = entry->second;
  if (is_new) limit.bundle = links_.add_limit(healthy);
  if (!links_.changed_since(std::exchange(limit.epoch, link_faults_.epoch()), faulty)) {
    return limit.bundle;
  }

  std::vector<double> planes(topology_.planes());
  for (int plane = 0; plane < topology_.planes(); ++plane) {
    if (link_faults_.is_dead({from, plane}, now)) continue;
    Search search{now, to, faulty};
    planes[plane] =
        push(search, topology_.link({from, plane})->far.node, healthy / topology_.planes());
  }
  links_.set_rate(limit.bundle, evenly_loaded(planes, healthy / topology_.planes()));
  return limit.bundle;
}

bool CommonRoutes::can_add_up(std::span<const BundleId> faulty) const {
  if (faulty.size() < 2) return false;
  // A dead switch takes the same routes on the way up and on the way down.
  const auto is_first_fault_alone = [&](BundleId id) {
    const std::span<const LinkFaults::Hit> hits = link_faults_.hits(links_[id]);
    const LinkFaults::Hit& first = link_faults_.hits(links_[faulty[0]])[0];
    return hits.size() == 1 && hits[0].fault == first.fault && hits[0].share < kSlightLoss * 4;
  };
  if (std::ranges::all_of(faulty, is_first_fault_alone)) return false;
  double all = 0;
  double worst = 0;
  for (const BundleId id : faulty) {
    const double lost = 1 - links_[id].rate / links_[id].healthy_rate;
    all += lost;
    worst = std::max(worst, lost);
  }
  return all - worst > (1 - worst) * kSlightLoss;
}

/// Returns how much of `offered` gets through. Shortest paths have no cycles, and in a Clos no
/// choice of route blocks a better one, so one greedy pass finds the most.
double CommonRoutes::push(Search& search, fabric::NodeId node, double offered) {
  if (node == search.to) return offered;
  const auto [entry, is_new] = search.ways_on.try_emplace(node);
  auto& [untried, hop] = entry->second;
  if (is_new) untried = topology_.next_hops(node, search.to, {});
  double left = offered;
  while (left > 0 && (hop.room > 0 || !untried.empty())) {
    if (hop.room <= 0) {
      const fabric::PortId port{node, untried.back()};
      untried.pop_back();
      // Other flows through the faulty bundles need not share this flow's other links.
      const bool limits = std::ranges::count(search.faulty, links_.bundle_at(port)) > 0;
      hop = {topology_.link(port)->far.node,
             limits ? link_faults_.rate_at(port, search.now) : kUnlimited};
      continue;
    }
    const double tried = std::min(left, hop.room);
    const double taken = push(search, hop.far, tried);
    left -= taken;
    hop.room = taken < tried ? 0 : hop.room - taken;
  }
  return offered - left;
}

}  // namespace sennit::sim::flow
