#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "fabric/clos.h"
#include "fabric/htsim_topology.h"
#include "fabric/ns3_topology.h"
#include "io/word_file.h"
#include "scenario/read_circuits.h"
#include "scenario/read_node.h"
#include "scenario/read_sites.h"
#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

constexpr auto kFabricKeys = words({"gpus", "planes", "tiers", "radix", "link_rate", "link_delay",
                                    "switch_delay", "oversubscription", "rails", "file", "kind",
                                    "switches", "reconfiguration", "scheduler", "effort"});

fabric::ClosShape read_clos(Section& section, int gpus_in_node, int sites) {
  fabric::ClosDesign design{.gpus = section.integer("gpus", {1, fabric::kMaxGpus}),
                            .planes = section.integer("planes", {1, kMaxPlanes}, 1)};
  if (sites > 1 && design.gpus % (sites * gpus_in_node) != 0) {
    section.refuse(
        "gpus", fmt::format("does not split evenly over {} sites{}; write a multiple of {}", sites,
                            gpus_in_node > 1 ? " in whole nodes" : "", sites * gpus_in_node));
  }
  design.gpus /= sites;
  if (section.has("tiers")) design.tiers = section.integer("tiers", {1, fabric::kMaxTiers});
  for (const double radix : section.numbers("radix", {2, fabric::kMaxPorts})) {
    if (radix != std::floor(radix)) section.refuse("radix", "counts ports, so write whole numbers");
    design.radix.push_back(static_cast<int>(radix));
  }
  design.link_rate = section.rate("link_rate");
  design.link_delay = section.duration("link_delay", 1ns, 1us);
  design.switch_delay = section.duration("switch_delay", 0s, 0s);
  design.oversubscription = section.numbers("oversubscription", {1, fabric::kMaxPorts}, 1);
  if (section.flag("rails", false)) {
    if (gpus_in_node == 1) {
      section.refuse("rails", "needs nodes of several GPUs; add [node] with gpus = 8");
    }
    design.rails = gpus_in_node;
  }
  try {
    fabric::ClosShape shape = shape_of(design);
    section.resolve("tiers", {std::ssize(shape.tiers)});
    return shape;
  } catch (const fabric::DesignError& error) {
    const bool is_of_site = sites > 1 && std::string_view(error.field()) == "gpus";
    section.refuse(
        error.field(),
        (is_of_site ? fmt::format("gives a site {}, which ", design.gpus) : "") + error.what());
  }
}

std::shared_ptr<const fabric::Topology> read_topology_file(Section& section,
                                                           std::vector<fabric::Fault>& faults) {
  const TextFile file = section.file("file");
  section.refuse_unread("beside fabric.file, which describes the whole fabric");
  std::vector<std::string>& warnings = section.findings().warnings;
  if (!WordFile::opens_with_numbers(file)) {
    return std::make_shared<fabric::Clos>(fabric::read_htsim_topology(file, warnings));
  }
  fabric::Ns3Topology topology = fabric::read_ns3_topology(file, warnings);
  faults = std::move(topology.losses);
  return topology.graph;
}

}  // namespace

bool is_fabric_key(std::string_view key) { return std::ranges::count(kFabricKeys, key) > 0; }

void read_fabric(Section& root, sim::Simulation& simulation) {
  if (!root.has("fabric")) {
    root.refuse("fabric", "is missing; add a [fabric] table with gpus, radix and link_rate");
  }
  Section section = root.section("fabric", kFabricKeys);
  read_node(root, simulation);
  const int sites = read_site_count(root);
  if (sites > 1 && section.has("file")) {
    section.refuse("file", "describes one whole fabric; remove it or [sites]");
  }
  if (section.choice("kind", words({"packet", "optical"}), "packet") == 1) {
    if (sites > 1) section.refuse("kind", "has no border routers; remove it or [sites]");
    read_circuit_fabric(section, simulation);
  } else if (section.has("file")) {
    simulation.topology = read_topology_file(section, simulation.faults);
  } else {
    simulation.topology = read_sites(root, read_clos(section, simulation.scale_up.gpus, sites));
    section.refuse_unread(R"(unless kind = "optical")");
  }
  check_whole_nodes(root, simulation);
}

}  // namespace sennit::scenario
