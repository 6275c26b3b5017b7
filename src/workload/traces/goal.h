#pragma once

#include <string>
#include <vector>

#include "io/text_file.h"
#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// LogGOPSim's default: a larger message waits for its receiver.
inline constexpr Bytes kGoalEagerLimit = 65'535;

/// Whether the file opens as a GOAL schedule does.
bool is_goal(const TextFile& file);

/// Reads the text form of GOAL. Every `calc` is multiplied by `compute_scale`.
Trace read_goal(const TextFile& file, int max_ranks, double compute_scale,
                std::vector<std::string>& warnings);

}  // namespace sennit::workload::traces
