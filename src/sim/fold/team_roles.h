#pragma once

#include <array>
#include <map>

#include "sim/fold/place_tree.h"
#include "sim/fold/tie_graph.h"

namespace sennit::sim {

/// Finds what a team's collectives put on each place. Teams that lie alike in the fabric load it
/// alike, so a collective's flows are worked out for only one of them.
class TeamRoles {
 public:
  /// All three outlive this.
  TeamRoles(const Simulation& simulation, const PlaceTree& tree, CollectiveFlowCache& flow_cache);

  /// Appends a touch for each of the team's GPUs and each place above them. Returns a colour that
  /// says how the team lies. The collectives outlive this, and their own groups do not count.
  Colour add_touches(const Tie& team, std::span<const fabric::NodeId> gpus,
                     std::span<const workload::Collective* const> collectives,
                     std::vector<TieGraph::Touch>& touches);

 private:
  using Roles = std::vector<std::uint32_t>;  // In the order of `places_`.

  enum Way : std::uint8_t { kUpwards, kDownwards, kOutInNode, kInInNode, kAcknowledged, kWays };
  using Carried = std::array<Bytes, kWays>;

  static constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

  Colour list_places(std::span<const fabric::NodeId> gpus);
  [[nodiscard]] Roles roles_in(const PlacedCollective& placed) const;
  [[nodiscard]] std::vector<Carried> carried_in(const PlacedWave& wave, int members) const;

  const Simulation& simulation_;
  const PlaceTree& tree_;
  CollectiveFlowCache& flow_cache_;
  std::map<std::pair<const workload::Collective*, Colour>, Roles> known_;
  // These describe the team at hand. Its members come first among its places.
  std::vector<fabric::NodeId> places_;
  std::vector<std::uint32_t> index_of_place_;
  std::vector<std::uint32_t> first_in_node_;
};

}  // namespace sennit::sim
