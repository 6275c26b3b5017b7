#pragma once

#include <deque>
#include <map>
#include <span>

#include "training/pass.h"
#include "training/segment.h"
#include "training/setup.h"

namespace sennit::training {

/// Owns what passes point to.
class Catalogue {
 public:
  /// `loads` are those of an expert-parallel group's members, or empty if they are even.
  Catalogue(const Deployment& deployment, Cluster cluster, std::vector<double> loads = {});

  /// Null if the groups have one member, or there is nothing to send. Throws as
  /// RecipeCache::recipe.
  const Exchange* exchange(int stage, const Traffic& traffic);
  const Label* keep(Label label) { return &labels_.emplace_back(std::move(label)); }

  /// Whether each of a stage's groups along an axis lies inside one node.
  [[nodiscard]] bool is_inside_nodes(int stage, Axis axis) const;
  [[nodiscard]] const Grid& grid() const { return deployment_.grid; }
  [[nodiscard]] const Cluster& cluster() const { return recipe_cache_.cluster(); }
  [[nodiscard]] double load_of(Rank rank) const;
  [[nodiscard]] double peak_load() const;

 private:
  const Deployment& deployment_;
  RecipeCache recipe_cache_;
  std::vector<double> loads_;
  std::map<std::pair<int, Traffic>, Exchange> exchanges_;
  std::deque<Label> labels_;
};

/// Turns segments into a pass. Compute, and traffic that stays inside nodes, are gathered into as
/// few operations as the other actions allow.
class PassWriter {
 public:
  struct Stage {
    int index = 0;
    bool is_together = false;    // Its tensor-parallel groups lie inside nodes.
    bool experts_wait = false;   // Its expert-parallel groups do, so all keep the slowest's pace.
    bool merges_layers = false;  // Equal segments become one.

    static Stage of(const Catalogue& catalogue, int index, bool merges_layers);
  };

  PassWriter(Catalogue& catalogue, const Stage& stage, std::string name)
      : catalogue_(catalogue), stage_(stage), name_(std::move(name)) {}

  void add(std::span<const Segment> segments);
  void add(const Pass::Action& action);
  /// Marks what was added last, which must be compute, as the end of a step.
  void end_step() { flush(nullptr, true); }
  Pass finish();

 private:
  void add(const Segment& segment, int repeats);
  void add_compute(const Segment& segment, int repeats);
  void flush(const Exchange* beside = nullptr, bool ends_step = false);
  void count(const Exchange& exchange);

  Catalogue& catalogue_;
  Stage stage_;
  std::string name_;
  Pass pass_;
  ByPurpose<double> seconds_{};  // Not yet written, at the peak load.
  double per_load_ = 0;
};

}  // namespace sennit::training
