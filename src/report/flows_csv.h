#pragma once

#include "io/output_file.h"
#include "sim/result.h"

namespace sennit::report {

/// A row for each flow that began. One that did not finish has no end and no duration.
void write_flows(const sim::Result& result, OutputFile& output);

}  // namespace sennit::report
