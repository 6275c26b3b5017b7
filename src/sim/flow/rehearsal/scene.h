#pragma once

#include <unordered_map>

#include "sim/flow/paths.h"

namespace sennit::sim::flow {

/// The fabric as the flow engine has it.
struct FabricState {
  const Simulation& simulation;
  Links& links;
  const LinkFaults& faults;
  Paths& paths;
};

/// Some messages and collectives of one class that contend with each other, from one instant on.
/// They may have been shortened, and the rest of the traffic only takes bandwidth from them.
struct Scene {
  /// A message, or one wave of a collective.
  struct Stage {
    std::span<const Flow> flows;
    std::shared_ptr<const Path> path;
    double share;  // Of each flow's bytes.
    double size;   // That much of its busiest connection.
    int bursts;
    Duration flight;  // These two are as in a PlacedWave.
    Duration chain;
    bool takes_turns = false;                           // As in a Load.
    const PlacedWave* pipeline = nullptr;               // Set if it is one.
    std::shared_ptr<const std::vector<Flow>> sample{};  // It holds `flows`, if they are only some.
  };

  struct Transfer {
    int job;
    std::vector<Stage> stages;
    double start = 0;  // In seconds, after that of the first.
  };

  FabricState fabric;
  Instant now;
  int traffic_class;
  std::vector<Transfer> transfers{};
  std::unordered_map<LinkId, double> used{};  // By these transfers, at their max-min rates.
  Duration step{};                            // How far a rehearsal moves at a time.
  bool overruns_planes = false;               // As in a Path.
  bool goes_back = false;                     // It may lose packets, and all that follow them.
  bool is_blind = false;                      // Its senders have yet to find out an outage.
  bool follows_paths = false;                 // Or else a bundle of links is one queue.

  /// The part of a link's rate that other traffic leaves, in bytes a second.
  [[nodiscard]] double room_on(LinkId link) const {
    // A later wave will take its share of a link that others now fill.
    constexpr double kLeastShare = 0.125;
    const FairShare& share = fabric.links.share();
    const LinkId solved = fabric.links.representative(link);
    const double spare = std::max(share.capacity(solved) - share.used(solved), 0.0);
    const double whole = fabric.links[fabric.links.bundle_of(link)].rate;
    const auto own = used.find(link);
    return own != used.end() ? spare + own->second : std::max(spare, whole * kLeastShare);
  }
};

/// For each transfer, the seconds from its start until its last byte has arrived, if all had their
/// max-min rates.
std::vector<double> fair_times(const Scene& scene);

}  // namespace sennit::sim::flow
