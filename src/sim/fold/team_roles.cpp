#include "sim/fold/team_roles.h"

#include <cmath>

namespace sennit::sim {
namespace {

using fabric::NodeId;

/// Loads count as equal if they differ by less than about this share of the busiest member's. The
/// slices of an array differ by a few bytes.
constexpr double kSlightLoad = 1.0 / 4096;

/// Members end together if they do within about this share of the collective's time.
constexpr float kSlightLead = 1.0F / 32;

}  // namespace

TeamRoles::TeamRoles(const Simulation& simulation, const PlaceTree& tree,
                     CollectiveFlowCache& flow_cache)
    : simulation_(simulation),
      tree_(tree),
      flow_cache_(flow_cache),
      index_of_place_(simulation.topology->node_count(), kAbsent),
      first_in_node_(simulation.topology->gpu_count(), kAbsent) {}

Colour TeamRoles::add_touches(const Tie& team, std::span<const NodeId> gpus,
                              std::span<const workload::Collective* const> collectives,
                              std::vector<TieGraph::Touch>& touches) {
  const Colour lie = list_places(gpus);
  const std::size_t first = touches.size();
  for (const NodeId place : places_) touches.push_back({place, 0});
  for (const workload::Collective* collective : collectives) {
    Roles& roles = known_[{collective, lie}];
    if (roles.empty()) {
      workload::Collective own = *collective;
      own.group = team.group;
      roles = roles_in(flow_cache_.place(team.job, own));
    }
    for (std::size_t index = 0; index < roles.size(); ++index) {
      std::uint32_t& role = touches[first + index].role;
      role = static_cast<std::uint32_t>(hash_of(role, roles[index]));
    }
  }
  for (const NodeId place : places_) index_of_place_[place] = kAbsent;
  for (const NodeId gpu : gpus) first_in_node_[gpu / simulation_.scale_up.gpus] = kAbsent;
  return lie;
}

Colour TeamRoles::list_places(std::span<const NodeId> gpus) {
  places_.assign(gpus.begin(), gpus.end());
  Colour lie = 0;
  for (std::uint32_t index = 0; index < places_.size(); ++index) {
    const NodeId place = places_[index];
    index_of_place_[place] = index;
    const NodeId above = tree_.above(place);
    if (above != PlaceTree::kNone && index_of_place_[above] == kAbsent) {
      index_of_place_[above] = static_cast<std::uint32_t>(places_.size());
      places_.push_back(above);
    }
    // A top is named, since sites may lie at different distances from each other.
    lie = hash_of(lie, above == PlaceTree::kNone ? ~place : index_of_place_[above]);
    if (index >= gpus.size()) continue;
    std::uint32_t& first = first_in_node_[place / simulation_.scale_up.gpus];
    first = std::min(first, index);
    lie = hash_of(lie, first);
  }
  return lie;
}

std::vector<TeamRoles::Carried> TeamRoles::carried_in(const PlacedWave& wave, int members) const {
  std::vector<Carried> carried(places_.size());
  std::vector<int> peers(members);
  for (const Flow& flow : wave.flows) ++peers[index_of_place_[flow.from]];
  const int most_peers = std::ranges::max(peers);
  for (auto [from, to, size] : wave.flows) {
    if (simulation_.scale_up.joins(from, to)) {
      carried[index_of_place_[from]][kOutInNode] += size;
      carried[index_of_place_[to]][kInInNode] += size;
      continue;
    }
    // The more peers a sender has, the more often each of them acknowledges.
    carried[index_of_place_[to]][kAcknowledged] += size / most_peers * peers[index_of_place_[from]];
    for (; from != to; from = tree_.above(from), to = tree_.above(to)) {
      carried[index_of_place_[from]][kUpwards] += size;
      carried[index_of_place_[to]][kDownwards] += size;
    }
  }
  return carried;
}

TeamRoles::Roles TeamRoles::roles_in(const PlacedCollective& placed) const {
  const int members = placed.collective.group.size;
  Roles roles(places_.size());
  bool has_load = false;
  for (const PlacedWave& wave : placed.waves) {
    const std::vector<Carried> carried = carried_in(wave, members);
    Bytes busiest = 0;
    for (const Carried& member : std::span(carried).first(members)) {
      busiest = std::max(busiest, std::ranges::max(member));
    }
    // Such a wave is all latency, as when a tree sums the gradients' norm. It holds up no other.
    if (busiest <= simulation_.sizes().payload) continue;
    has_load = true;
    const double unit = static_cast<double>(busiest) * kSlightLoad;
    for (std::size_t index = 0; index < roles.size(); ++index) {
      std::uint64_t role = roles[index];
      for (const Bytes bytes : carried[index]) {
        role = hash_of(role, std::llround(static_cast<double>(bytes) / unit));
      }
      roles[index] = static_cast<std::uint32_t>(role);
    }
  }
  // On the ideal network, a member goes on as soon as it has all that it needs.
  for (int member = 0; has_load && member < members; ++member) {
    roles[member] += static_cast<std::uint32_t>(std::lround(placed.ends[member] / kSlightLead));
  }
  return roles;
}

}  // namespace sennit::sim
