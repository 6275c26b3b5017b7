#pragma once

#include "training/schedule.h"

namespace sennit::training {

/// ZB-H1 (arXiv 2401.10241): 1F1B in which stage r runs its weight gradients r micro-batches late,
/// so that they fill the wait at the end of a step.
class ZeroBubbleH1 : public PipelineSchedule {
 public:
  [[nodiscard]] std::optional<int> interleave() const final { return 1; }
  [[nodiscard]] std::string objection(const PipelineShape& shape) const override;
  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                        int stage) const final;
};

}  // namespace sennit::training
