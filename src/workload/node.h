#pragma once

#include <optional>
#include <string>

#include "sennit/units.hpp"
#include "workload/kernel_figures.h"

namespace sennit::workload {

/// One of NCCL's protocols. Each figure is a share of what the Simple protocol has.
struct Protocol {
  double scale_up_step = 1;
  double proxy_step = 1;
  double fabric_step = 1;
  double scale_up_rate = 1;
  double fabric_rate = 1;
};

/// A scale-up domain: its GPUs, their links, and what a collective library gets out of them. The
/// table of keys in scenario/read_node.cpp describes each figure, and presets/gpus/ has the values.
struct Node {
  std::string gpu;
  int gpus = 1;

  double flops = 0;           // Dense BF16, a second.
  double fp8_flops = 0;       // 0 if it has no FP8 units.
  double fp4_flops = 0;       // 0 if it has no FP4 units.
  bool microscaling = false;  // Its tensor cores apply the block scales of the MX formats.
  int sms = 1;
  Bytes memory = 0;
  Bandwidth memory_rate;
  KernelFigures kernels{};

  Bandwidth scale_up_rate;  // Each GPU has this rate each way.
  Duration scale_up_delay{};
  bool mesh = false;  // That rate is the sum of one link to each peer, and no switch joins them.
  /// Whether the scenario changed a peak rate of the GPU that it named.
  bool has_edited_peaks = false;

  double scale_up_efficiency = 1;  // The share of the rate that payload gets.
  double switch_efficiency = 0;    // The same while its switches reduce; 0 if they cannot.
  int channels = 2;                // The thread blocks that one collective runs on.
  double channel_share = 1;        // The share of the rate that one of them can copy.
  bool dda = false;                // Its library has Direct Data Access.
  bool pxn = false;                // Its library passes an all-to-all's blocks to their rails.
  /// Between nodes, `auto` chooses as NCCL would, and not the best of all algorithms.
  bool tunes_as_nccl = false;
  double tree_bias = 1;  // NCCL then takes a tree that is up to this many times slower than a ring.
  /// The most that one ring or tree collective moves between a node and the fabric, each way.
  std::optional<Bandwidth> collective_limit;
  double tree_efficiency = 1;  // The share of a ring's rate on the fabric that a tree gets,
  double two_node_tree_efficiency = 1;  // and that one of two nodes gets.
  double pipeline_loss = 1;  // How much of the loss between a node's work and the fabric's is paid.

  Duration launch{};         // Launching a collective takes this long.
  Duration scale_up_step{};  // What software adds to each step of a large collective in a node,
  Duration proxy_step{};     // to each step of a ring that leaves the node,
  Duration fabric_step{};    // and to each between nodes.
  Protocol ll{};
  Protocol ll128{};
  Protocol p2p{};  // Sends and receives, of which all-to-all, gather and scatter are made.
};

}  // namespace sennit::workload
