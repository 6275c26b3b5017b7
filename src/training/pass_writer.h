#pragma once

#include <deque>
#include <span>

#include "training/collective_planner.h"

namespace sennit::training {

/// What the passes of one stage are written with. It must outlive them, since it owns their labels.
struct PassContext {
  CollectivePlanner& planner;
  const Software& software;
  int stage = 0;
  bool merges_layers = false;  // Equal segments become one.
  std::deque<Label> labels{};

  const Label* keep(Label label) { return &labels.emplace_back(std::move(label)); }
  [[nodiscard]] const PlannedCollective* plan(const Traffic& traffic) const {
    return planner.plan(stage, traffic);
  }
  [[nodiscard]] double overhead_of(const PlannedCollective& planned) const;
};

/// Turns segments into a pass. Compute and the traffic that stays inside nodes are fused into as
/// few operations as the other actions allow.
class PassWriter {
 public:
  PassWriter(PassContext& context, std::string name);

  /// Sets the host's time to launch all of a pass's segments beside the GPU's time to run them.
  /// As they are added, each takes its part of the time for which the GPU's queue runs empty.
  void pace(std::span<const std::vector<PassSegment>> whole);

  void add(std::span<const PassSegment> segments);
  void add(const Pass::Action& action);
  /// Adds time for which the GPU waits for its host.
  void add_stall(double seconds);
  /// Adds time that communication takes from compute, or that nothing hides.
  void expose(Purpose purpose, double seconds, bool is_on_fabric);
  /// Counts bytes that leave the node in no collective.
  void count_on_fabric(double bytes) { pass_.fabric_bytes += bytes; }
  /// Marks what was added last, which must be compute, as the end of a step.
  void end_step() { flush(nullptr, true); }
  Pass finish();

 private:
  [[nodiscard]] const PlannedCollective* plan(const PassSegment& segment) const;
  [[nodiscard]] double host_time(const PassSegment& segment,
                                 const PlannedCollective* planned) const;
  /// Returns what a segment's traffic adds to its compute, on an idle fabric.
  [[nodiscard]] double exposed_time(const PassSegment& segment,
                                    const PlannedCollective& planned) const;
  void add(const PassSegment& segment, int repeats);
  void add_compute(const PassSegment& segment, int repeats);
  void flush(const PlannedCollective* overlapped = nullptr, bool ends_step = false);
  void count(const PlannedCollective& planned);

  PassContext& context_;
  bool syncs_tp_group_;  // The stage's tensor-parallel groups lie inside nodes.
  /// Every rank takes the busiest experts' time, because their groups lie inside nodes.
  bool runs_at_peak_load_;
  std::string name_;
  double stall_share_ = 0;  // Of the host's time.
  Pass pass_;
  ByPurpose<double> seconds_{};  // The time that is not yet flushed, at the peak expert load.
  double per_load_ = 0;
  ExpertLoad load_;
  double on_links_ = 0;   // The node's links are busy for this long, hidden or not.
  double on_fabric_ = 0;  // This much of it is there only because traffic crosses the fabric.
};

}  // namespace sennit::training
