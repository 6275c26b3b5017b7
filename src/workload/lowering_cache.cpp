#include "workload/lowering_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/random.h"
#include "workload/offers.h"

namespace sennit::workload {
namespace {

using Places = std::vector<Cluster::Place>;

/// The length of the runs of equal values, if all are as long and no value has two. Otherwise 0.
int even_run(const Places& places, int Cluster::Place::*value) {
  const auto length =
      std::ranges::find_if(places, [&](const auto& at) { return at.*value != places[0].*value; }) -
      places.begin();
  if (std::ssize(places) % length != 0) return 0;
  std::vector<int> firsts;
  for (std::ptrdiff_t index = 0; index < std::ssize(places); ++index) {
    if (index % length == 0) firsts.push_back(places[index].*value);
    if (places[index].*value != firsts.back()) return 0;
  }
  std::ranges::sort(firsts);
  return std::ranges::adjacent_find(firsts) == firsts.end() ? static_cast<int>(length) : 0;
}

std::optional<collective::Layout> layout_of(const Places& places) {
  const int per_node = even_run(places, &Cluster::Place::node);
  const int per_site = even_run(places, &Cluster::Place::site);
  if (per_node == 0 || per_site == 0 || per_site % per_node != 0) return std::nullopt;
  return collective::Layout{per_node, per_site / per_node,
                            static_cast<int>(places.size()) / per_site};
}

/// Lists the nodes site by site, in the order in which their members come from `first` on. A node's
/// members are in the order of their GPUs, so that rails follow the fabric's where they can.
std::pair<collective::Nodes, std::vector<int>> list_nodes(const Places& places, int first) {
  std::map<int, std::size_t> site_numbers;
  std::map<std::pair<int, int>, std::size_t> node_numbers;
  std::vector<collective::Nodes> sites;
  for (std::size_t index = 0; index < places.size(); ++index) {
    const auto member = static_cast<int>((first + index) % places.size());
    const Cluster::Place& place = places[member];
    const std::size_t site = site_numbers.try_emplace(place.site, sites.size()).first->second;
    if (site == sites.size()) sites.emplace_back();
    collective::Nodes& nodes = sites[site];
    const std::size_t node =
        node_numbers.try_emplace({place.site, place.node}, nodes.size()).first->second;
    if (node == nodes.size()) nodes.emplace_back();
    nodes[node].push_back(member);
  }
  std::pair<collective::Nodes, std::vector<int>> listed;
  for (collective::Nodes& nodes : sites) {
    listed.second.push_back(static_cast<int>(nodes.size()));
    for (std::vector<int>& node : nodes) {
      std::ranges::sort(node, {},
                        [&](int member) { return std::pair(places[member].slot, member); });
      listed.first.push_back(std::move(node));
    }
  }
  return listed;
}

}  // namespace

const LoweredCollective& LoweringCache::lower(const Request& request, const Group& group) {
  return lower_alike(request, teams_of(request, group), {&group, 1});
}

std::vector<const LoweredCollective*> LoweringCache::lower(const Request& request,
                                                           std::span<const Group> groups) {
  std::vector<const Teams*> teams;
  std::map<const Teams*, std::vector<Group>> alike;
  for (const Group& group : groups) {
    alike[teams.emplace_back(&teams_of(request, group))].push_back(group);
  }
  std::vector<const LoweredCollective*> lowerings;
  lowerings.reserve(teams.size());
  for (const Teams* each : teams) lowerings.push_back(&lower_alike(request, *each, alike[each]));
  return lowerings;
}

const Teams& LoweringCache::teams_of(const Request& request, const Group& group) {
  Places places(group.size);
  for (int member = 0; member < group.size; ++member) {
    places[member] = cluster_.place_of(group.rank_of(member));
  }
  // A chain comes back into the root's site unless it starts at that site's first node.
  const int root = has_root(request.operation) ? request.root : 0;
  if (const auto layout = layout_of(places); layout && (layout->sites == 1 || root == 0)) {
    return even_teams_.try_emplace(*layout, collective::Hierarchy(*layout)).first->second;
  }
  const auto listed = list_nodes(places, root);
  if (const auto known = listed_teams_.find(listed); known != listed_teams_.end()) {
    return known->second;
  }
  return listed_teams_.try_emplace(listed, collective::Hierarchy(listed.first, listed.second))
      .first->second;
}

const LoweredCollective& LoweringCache::lower_alike(const Request& request, const Teams& teams,
                                                    std::span<const Group> groups) {
  std::multimap<Bytes, Entry>& entries = entries_[&teams];
  for (auto [entry, end] = entries.equal_range(request.size); entry != end; ++entry) {
    const auto& [known, count, lowered] = entry->second;
    if (known == request && count == groups.size()) return lowered;
  }
  const auto names = cluster_.tuner.names(request.operation);
  Request kept = request;  // With a name that outlives the caller's.
  if (const auto name = std::ranges::find(names, request.algorithm); name != names.end()) {
    kept.algorithm = *name;
  }
  return entries.emplace(request.size, Entry{kept, groups.size(), make(kept, teams, groups)})
      ->second.lowered;
}

LoweredCollective LoweringCache::make(const Request& request, const Teams& teams,
                                      std::span<const Group> groups) {
  const bool is_auto = request.algorithm == collective::kAuto;
  if (teams.hierarchy().ranks() == 1) {
    return {.algorithm = is_auto ? "ring" : request.algorithm, .teams = &teams};
  }
  if (request.precision == Precision::kFp8BetweenSites && teams.hierarchy().sites() > 1 &&
      !is_auto && request.algorithm != collective::kHierarchical) {
    throw InputError(R"(has no step between sites alone for FP8; write "hierarchical")");
  }
  CostModel model(cluster_, request, teams, guard_);
  Offers offers(cluster_, request, model, groups, guard_);
  return model.lower(cluster_.tuner.choose(request.operation, request.algorithm, offers));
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
