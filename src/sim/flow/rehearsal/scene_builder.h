#pragma once

#include "sim/flow/active_load.h"
#include "sim/flow/rehearsal/scene.h"

namespace sennit::sim::flow {

/// Whether a scene takes a load from its start, so that newcomers meet its controllers as they now
/// are. An older load enters with what it has left, and with new controllers.
bool is_rewound(const ActiveLoad& active, Instant now);

Scene halved(Scene scene);

/// Gathers loads into a scene, and shortens them so that its rehearsal takes a bounded effort.
class SceneBuilder {
 public:
  /// `allowance` is in the units of Rehearsal::work. The scene takes the share `care` of it, or
  /// more if its first load needs that.
  SceneBuilder(const FabricState& fabric, Instant now, int traffic_class, double allowance,
               double care);

  /// Returns false if the scene would then be too short for its controllers to settle.
  bool add(const ActiveLoad& active);

  /// The load will soon be gone, so the scene has its bandwidth. Call it after adding all others.
  void disregard(const ActiveLoad& active);

  /// Whether more loads would only be more of the same.
  [[nodiscard]] bool has_enough() const;

  /// The scene, and how much of the time of its longest transfer it keeps. It may take
  /// `lengthening` times the allowance.
  std::pair<Scene, double> finish(double lengthening) &&;

 private:
  /// What it takes to rehearse some stages in full.
  struct Effort {
    double seconds = 0;
    double packets = 0;
    double connections = 0;
    double at_once = 0;  // The connections of its largest stage.
    Duration round_trip{};
    bool needs_fine_steps = false;
  };

  [[nodiscard]] Effort effort_of(const Scene::Transfer& transfer, double slowdown) const;
  [[nodiscard]] Duration step_for(bool is_fine) const;
  [[nodiscard]] double work_of(const Effort& effort, Duration step, bool follows_paths) const;
  [[nodiscard]] double work_of_all(Duration step, bool follows_paths) const;
  [[nodiscard]] double work_with_waiting(Duration step, bool follows_paths) const;
  void follow_every_packet();
  void refine_step(double share, double lengthening);
  [[nodiscard]] bool can_follow_paths() const;
  [[nodiscard]] double least_share(const Effort& effort) const;
  [[nodiscard]] double settling_share(const Effort& effort, double round_trips) const;

  Scene scene_;
  double most_work_;
  double allowance_;
  bool hears_acks_;
  Duration site_round_trip_;
  std::vector<Effort> efforts_;  // By transfer.
  double least_work_ = 0;
  double connections_ = 0;
  bool is_uneven_ = false;  // Faults have made some links of a bundle unlike the others.
};

}  // namespace sennit::sim::flow
