#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/text_file.h"
#include "workload/node.h"
#include "workload/traces/process_groups.h"
#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// What a Chakra trace does not say, and the scenario must supply.
struct ChakraSettings {
  ProcessGroups groups;  // These come from a side file, and override the trace's own.
  /// The shape for involved_dim. If it is not empty, its product is the number of ranks.
  std::vector<int> dimensions;
  /// The GPU, for trace nodes that give their FLOPs and bytes but no duration.
  std::optional<Node> node;
  double compute_scale = 1;
  std::function<Value(const TextFile&)> parse_json;
};

/// `files` has one file for each rank, in order.
Trace read_chakra(const std::vector<std::filesystem::path>& files, const ChakraSettings& settings,
                  std::vector<std::string>& warnings);

}  // namespace sennit::workload::traces
