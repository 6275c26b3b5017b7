#pragma once

#include <deque>
#include <map>
#include <span>

#include "training/pass.h"
#include "training/pass_segment.h"
#include "training/setup.h"

namespace sennit::training {

/// What all of a job's passes share. It owns the collectives and labels that they point to.
class PassContext {
 public:
  /// `loads` has the load of each member of an expert-parallel group, or is empty if they are
  /// balanced.
  PassContext(const Deployment& deployment, Cluster cluster, std::vector<double> loads = {});

  /// Returns null if the groups have one member, or there is nothing to send. Throws as
  /// LoweringCache::lower does.
  const PlannedCollective* plan_collective(int stage, const Traffic& traffic);
  const Label* keep(Label label) { return &labels_.emplace_back(std::move(label)); }

  /// Whether each of a stage's groups along an axis lies inside one node.
  [[nodiscard]] bool is_inside_nodes(int stage, ParallelAxis axis) const;
  [[nodiscard]] const ParallelGrid& grid() const { return deployment_.grid; }
  [[nodiscard]] const Cluster& cluster() const { return lowering_cache_.cluster(); }
  [[nodiscard]] double load_of(Rank rank) const;
  [[nodiscard]] double peak_load() const;
  /// The algorithms of the collectives that the job's own `algorithm` governs, by name.
  [[nodiscard]] std::vector<std::string> algorithms() const;

 private:
  const Deployment& deployment_;
  LoweringCache lowering_cache_;
  std::vector<double> loads_;
  std::map<std::pair<int, Traffic>, PlannedCollective> collectives_;
  std::deque<Label> labels_;
};

/// Turns segments into a pass. Compute and the traffic that stays inside nodes are fused into as
/// few operations as the other actions allow.
class PassWriter {
 public:
  struct StageTraits {
    int index = 0;
    bool syncs_tp_group = false;  // The stage's tensor-parallel groups lie inside nodes.
    /// Every rank takes the busiest experts' time, because the loads are balanced or the
    /// expert-parallel groups lie inside nodes.
    bool runs_at_peak_load = false;
    bool merges_layers = false;  // Equal segments become one.

    static StageTraits of(const PassContext& context, int index, bool merges_layers);
  };

  PassWriter(PassContext& context, const StageTraits& stage, std::string name)
      : context_(context), stage_(stage), name_(std::move(name)) {}

  void add(std::span<const PassSegment> segments);
  void add(const Pass::Action& action);
  /// Marks what was added last, which must be compute, as the end of a step.
  void end_step() { flush(nullptr, true); }
  Pass finish();

 private:
  void add(const PassSegment& segment, int repeats);
  void add_compute(const PassSegment& segment, int repeats);
  void flush(const PlannedCollective* overlapped = nullptr, bool ends_step = false);
  void count(const PlannedCollective& planned);

  PassContext& context_;
  StageTraits stage_;
  std::string name_;
  Pass pass_;
  ByPurpose<double> seconds_{};  // The time that is not yet flushed, at the peak expert load.
  double per_load_ = 0;
  double on_links_ = 0;   // The node's links are busy for this long, hidden or not.
  double on_fabric_ = 0;  // This much of it is the latency of merged collectives.
};

}  // namespace sennit::training
