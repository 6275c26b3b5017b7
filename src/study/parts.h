#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scenario/assumptions.h"
#include "sim/simulation.h"

namespace sennit::study {

/// One thing that can fail, and the links that go with it.
struct Part {
  std::string target;
  std::vector<fabric::PortId> ports;  // Of each link, the end with the lower number.
};

/// Parts that have the same role in the fabric, such as all links from a leaf to a spine.
struct PartGroup {
  scenario::Failures::Kind kind = scenario::Failures::kLink;  // Or an optic, or a switch.
  std::string place;                                          // "leaf-spine", or "spine".
  std::int64_t count = 0;
  std::vector<Part> samples;  // Picked by the seed.
};

/// The links, optics and switches that can be reached by going up from a job's GPUs.
std::vector<PartGroup> parts_above(const sim::Simulation& simulation, int job, int samples);

}  // namespace sennit::study
