#pragma once

#include "io/text_file.h"
#include "workload/flow_list.h"

namespace sennit::workload {

/// Reads an htsim connection matrix (.cm or .tm). Adds to `warnings` where the file may not mean
/// what it says.
FlowTrace read_htsim_matrix(const TextFile& file, std::vector<std::string>& warnings);

}  // namespace sennit::workload
