#pragma once

#include "workload/lowering_cache.h"

namespace sennit::workload {

/// One collective over all of a job's ranks.
class CollectiveJob final : public Workload {
 public:
  /// `loads`, if there are any, skew an all-to-all by receiver. Throws as LoweringCache::lower()
  /// does.
  CollectiveJob(Cluster cluster, Request request, int ranks, std::vector<double> loads = {});

  [[nodiscard]] const LoweredCollective& lowered() const { return *lowered_; }

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] std::optional<double> bus_bytes() const override { return bus_bytes_; }
  [[nodiscard]] std::optional<double> rough_bytes() const override;
  [[nodiscard]] double rough_pairs() const override;

 private:
  LoweringCache lowering_cache_;
  std::vector<double> loads_;
  Group group_;
  Label label_;
  double bus_bytes_;
  const LoweredCollective* lowered_;
};

}  // namespace sennit::workload
