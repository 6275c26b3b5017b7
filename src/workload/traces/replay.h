#pragma once

#include <string>
#include <vector>

#include "workload/lowering_cache.h"
#include "workload/traces/dry_run.h"
#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// Which messages leave without waiting for their receive to be posted.
struct EagerLimit {
  Bytes size = kLargestFlow;
  /// Whether to send everything eagerly, with a warning, if the trace would otherwise deadlock.
  bool may_lift = false;
};

/// Runs a trace: its compute as recorded, and its traffic over the simulated fabric.
class Replay final : public Workload {
 public:
  /// Throws an InputError if the trace cannot finish.
  Replay(Trace trace, Cluster cluster, EagerLimit eager_limit, std::vector<std::string>& warnings);

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] std::unique_ptr<Program> ideal_program(Rank rank) const override;
  [[nodiscard]] std::optional<double> rough_bytes() const override { return bytes_; }

  /// The limit that is in force.
  [[nodiscard]] Bytes eager_limit() const { return eager_limit_; }

 private:
  class RankProgram;

  [[nodiscard]] std::unique_ptr<Program> make_program(Rank rank, bool is_ideal) const;

  std::vector<Duration> lower_collectives();
  std::vector<ResolvedOrder> resolve_order(const DryRunCosts& costs, bool may_lift,
                                           std::vector<std::string>& warnings);

  Trace trace_;
  LoweringCache lowering_cache_;
  Bytes eager_limit_;
  double bytes_ = 0;
  /// One for each collective, and null for a group of one rank.
  std::vector<const LoweredCollective*> lowerings_;
  std::vector<Successors> successors_;
  std::vector<std::vector<TaskId>> partners_;
};

}  // namespace sennit::workload::traces
