#pragma once

#include "io/output_file.h"
#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::report {

/// The watched ranks, each job's critical path and the faults, in the Trace Event Format that
/// Perfetto and chrome://tracing open.
void write_timeline(const sim::Simulation& simulation, const sim::Result& result,
                    OutputFile& output);

}  // namespace sennit::report
