#pragma once

#include "scenario/job_readers.h"
#include "training/setup.h"

namespace sennit::scenario {

/// Reads a training job up to where its collectives would be planned, which is the costly part. It
/// leaves out `across_sites` and `merge_layers`, which depend on them, and the
/// recomputation under a schedule that adapts to the crossing.
training::TrainingSetup read_training_setup(Section& job, const JobContext& context);

/// The most nodes that an expert-parallel group lies on. Groups that start part of the way through
/// a node lie on one more, and set the pace.
int nodes_of_expert_group(const JobContext& context, const training::ParallelGrid& grid);

}  // namespace sennit::scenario
