#pragma once

#include <deque>
#include <unordered_set>

#include "sim/flow/rehearsal/scene_builder.h"
#include "sim/flow/twin_loads.h"

namespace sennit::sim::flow {

/// The loads that enter one scene. A load of a folded run contends with twins that are not
/// simulated, so those enter too, each with its own flows.
class Cast {
 public:
  struct Actor {
    LoadId id;               // The simulated load.
    const ActiveLoad* load;  // That, or one of its twins.
  };

  /// Both outlive this, and this outlives the scene.
  Cast(SceneBuilder& builder, TwinLoads& twin_loads, Instant now)
      : builder_(builder), twin_loads_(twin_loads), now_(now) {}

  /// A load that `is_passing` will soon be gone, and so only gives up its bandwidth.
  void meet(LoadId id, const ActiveLoad& active, bool is_passing);
  /// Meets the load, or else those of its twins that use the link.
  void meet_on(LinkId link, LoadId id, const ActiveLoad& active, bool is_passing);

  /// Stops taking loads if more would only be more of the same.
  void review() { has_room_ &= !builder_.has_enough(); }
  void close();

  [[nodiscard]] bool has_room() const { return has_room_; }
  /// In the order of the scene's transfers.
  [[nodiscard]] const std::vector<Actor>& actors() const { return actors_; }

  /// Takes a stretch for each actor, and gives one for each load: that of the slowest twin in a
  /// party, in the mean over its parties.
  [[nodiscard]] std::vector<std::pair<LoadId, double>> by_load(
      std::span<const double> stretches) const;

 private:
  bool is_new(LoadId id, TieId tie) { return met_.insert(std::uint64_t{id} << 32 | tie).second; }
  void enter(LoadId id, const ActiveLoad& load, bool is_passing);

  SceneBuilder& builder_;
  TwinLoads& twin_loads_;
  Instant now_;
  std::vector<Actor> actors_;
  std::vector<const ActiveLoad*> passing_;
  std::deque<ActiveLoad> twins_;
  std::unordered_set<std::uint64_t> met_;
  bool has_room_ = true;
};

}  // namespace sennit::sim::flow
