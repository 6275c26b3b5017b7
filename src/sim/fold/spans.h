#pragma once

#include "sim/fold/fold.h"
#include "sim/result.h"
#include "sim/run_options.h"

namespace sennit::sim {

/// Whether a representative must keep its spans for another rank's sake.
bool has_watched_twin(const Fold& fold, int job, workload::Rank rank, const RunOptions& options);

/// Replaces the spans of a job's representatives by those of the ranks that are watched.
void unfold_spans(const Fold& fold, int job, const RunOptions& options, std::vector<Span>& spans);

}  // namespace sennit::sim
