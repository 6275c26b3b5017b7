#pragma once

#include <functional>

#include "io/text_file.h"
#include "workload/flow_list.h"

namespace sennit::workload {

/// The rank that a file's node is, if it is a host.
using RankOfNode = std::function<std::optional<Rank>(std::int64_t)>;

/// Reads a flow file of the HPCC ns-3 simulator, with or without its column of ports. Times count
/// from the earliest start, which by custom is two seconds.
FlowTrace read_ns3_flows(const TextFile& file, const RankOfNode& rank_of,
                         std::vector<std::string>& warnings);

}  // namespace sennit::workload
