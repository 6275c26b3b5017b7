#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "sennit/units.hpp"

namespace sennit::workload {

/// A scale-up domain: its GPUs, their links, and what a collective library gets out of them.
struct Node {
  std::string_view gpu;
  int gpus = 1;

  double flops = 0;      // Dense BF16, a second.
  double fp8_flops = 0;  // 0 if it has no FP8 units.
  Bytes memory = 0;
  Bandwidth memory_rate;

  Bandwidth scale_up_rate;  // Each GPU has this rate each way.
  Duration scale_up_delay{};
  bool mesh = false;  // That rate is the sum of one link to each peer, and no switch joins them.

  double scale_up_efficiency = 1;  // The share of the rate that payload gets.
  double switch_efficiency = 0;    // The same while its switches reduce; 0 if they cannot.
  bool dda = false;                // Its library has Direct Data Access.
  /// Between nodes, `auto` chooses as NCCL would, and not the best of all algorithms.
  bool tunes_as_nccl = false;
  /// The most that one ring or tree collective moves between a node and the fabric, each way.
  std::optional<Bandwidth> collective_limit;
  Duration launch{};         // Launching a collective takes this long.
  Duration scale_up_step{};  // What software adds to each step of a large collective in a node,
  Duration fabric_step{};    // and to each between nodes.
};

/// The nodes that scenarios can name.
std::span<const Node> known_nodes();

}  // namespace sennit::workload
