#pragma once

#include "training/pass_writer.h"

namespace sennit::training {

/// Each tensor-parallel group prefills one batch and then decodes it. Every decoded token is costed
/// at the mean length of the context. The prefill ends one step, and each token another.
class InferenceJob final : public Workload, public workload::Outlined, PassSequence {
 public:
  /// Throws as LoweringCache::lower does, if the setup's algorithm cannot run.
  InferenceJob(InferenceSetup setup, Cluster cluster);
  InferenceJob(const InferenceJob&) = delete;
  InferenceJob& operator=(const InferenceJob&) = delete;

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] bool needs_critical_path() const override { return true; }
  [[nodiscard]] std::optional<double> rough_bytes() const override;
  void outline(workload::Outline& outline) const override { planner_.outline(outline); }

  [[nodiscard]] const InferenceSetup& setup() const { return setup_; }
  /// These name each phase's all-reduce algorithm, or are empty if the phase has no all-reduce.
  [[nodiscard]] std::string_view prefill_algorithm() const { return prefill_.algorithm; }
  [[nodiscard]] std::string_view decode_algorithm() const { return decode_.algorithm; }

 private:
  struct Phase {
    Pass pass;
    std::string_view algorithm;
  };

  Phase write_phase(bool is_decoding);
  [[nodiscard]] ScheduledPass pass_at(int stage, std::int64_t index) const override;

  InferenceSetup setup_;
  CollectivePlanner planner_;
  PassContext context_;
  Phase prefill_;
  Phase decode_;
};

}  // namespace sennit::training
