#include "scenario/read_node.h"

#include <algorithm>

#include <fmt/core.h>

#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

constexpr auto kNodeKeys =
    words({"gpus", "gpu", "tflops", "fp8_tflops", "memory", "memory_rate", "scale_up_rate",
           "scale_up_delay", "mesh", "scale_up_efficiency", "switch_efficiency", "dda",
           "collective_limit", "launch", "scale_up_step", "fabric_step"});

constexpr int kMaxGpusInNode = 1024;
constexpr double kTera = 1e12;

}  // namespace

void read_node(Section& root, sim::Simulation& simulation) {
  if (!root.has("node")) return;
  Section section = root.section("node", kNodeKeys);
  const std::span<const workload::Node> known = workload::known_nodes();
  std::vector<std::string_view> names(known.size());
  std::ranges::transform(known, names.begin(), &workload::Node::gpu);

  workload::Node node = known[section.choice("gpu", names, "h100")];
  node.gpus = section.integer("gpus", {1, kMaxGpusInNode}, node.gpus);
  node.flops = section.number("tflops", {1e-3, 1e9}, node.flops / kTera) * kTera;
  node.fp8_flops = section.number("fp8_tflops", {0, 1e9}, node.fp8_flops / kTera) * kTera;
  node.memory = section.size("memory", {1_MiB, 1024 * 1024_GiB}, node.memory);
  node.memory_rate = section.rate("memory_rate", node.memory_rate);
  node.scale_up_rate = section.rate("scale_up_rate", node.scale_up_rate);
  node.scale_up_delay = section.duration("scale_up_delay", 1ns, node.scale_up_delay);
  node.mesh = section.flag("mesh", node.mesh);
  node.scale_up_efficiency =
      section.number("scale_up_efficiency", {1e-3, 1}, node.scale_up_efficiency);
  node.switch_efficiency = section.number("switch_efficiency", {0, 1}, node.switch_efficiency);
  node.dda = section.flag("dda", node.dda);
  if (section.says("collective_limit", "none", !node.collective_limit)) {
    node.collective_limit.reset();
  } else {
    node.collective_limit = section.rate("collective_limit", node.collective_limit);
  }
  node.launch = section.duration("launch", 0s, node.launch);
  node.scale_up_step = section.duration("scale_up_step", 0s, node.scale_up_step);
  node.fabric_step = section.duration("fabric_step", 0s, node.fabric_step);

  simulation.node = node;
  simulation.scale_up = {node.gpus, node.scale_up_rate, node.scale_up_delay};
}

void check_whole_nodes(Section& root, const sim::Simulation& simulation) {
  const int gpus = simulation.topology->gpu_count();
  if (gpus % simulation.scale_up.gpus == 0) return;
  root.section("node", kNodeKeys)
      .refuse("gpus", fmt::format("does not divide the fabric's {} GPUs into whole nodes of {}",
                                  gpus, simulation.scale_up.gpus));
}

}  // namespace sennit::scenario
