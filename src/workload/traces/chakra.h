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

/// What a Chakra trace leaves to whoever runs it.
struct ChakraSettings {
  ProcessGroups groups;         // From a side file. They win over the trace's own.
  std::vector<int> dimensions;  // For involved_dim. None, or they multiply to the rank count.
  std::optional<Node> node;     // For nodes that give their work and not their time.
  double compute_scale = 1;
  std::function<Value(const TextFile&)> parse_json;
};

/// `files` are the ranks', in order.
Trace read_chakra(const std::vector<std::filesystem::path>& files, const ChakraSettings& settings,
                  std::vector<std::string>& warnings);

}  // namespace sennit::workload::traces
