#pragma once

#include "fabric/clos_shape.h"
#include "io/text_file.h"

namespace sennit::fabric {

/// Reads an htsim .topo file. NICs take the rate of tier 0. Adds to `warnings` for keywords that
/// are understood but not applied.
ClosShape read_htsim_topology(const TextFile& file, std::vector<std::string>& warnings);

}  // namespace sennit::fabric
