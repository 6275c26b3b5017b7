#pragma once

#include "training/schedule.h"

namespace sennit::training {

/// Returns the order of one of the stages of DualPipeV, which is also that of each half of
/// DualPipe. Micro-batches reach the stage's chunk `early` before its chunk `late`.
std::shared_ptr<const StageOrder> dualpipe_order(int stages, int stage, int micro_batches,
                                                 int early, int late);

/// Both need two micro-batches for each stage.
std::string dualpipe_objection(const PipelineShape& shape);

}  // namespace sennit::training
