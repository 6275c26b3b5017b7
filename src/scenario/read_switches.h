#pragma once

#include "scenario/section.h"
#include "sim/simulation.h"

namespace sennit::scenario {

/// What a transport expects of switches, unless the scenario says otherwise.
struct SwitchHabits {
  std::string_view transport;  // As people write it.
  transport::TransportType::Switches defaults;
  std::string trimming_transports;  // For a warning.
  Bytes full_packet = 0;
  Bytes bdp = 0;  // Of one port, over the longest path in a site.
  std::optional<fabric::Marking>
      marking;  // Absent: Ultra Ethernet's, which follows the queue's limit.
  bool heeds_notices = false;
};

inline constexpr Bytes kLargestBuffer = 1024_GiB;

/// [switch], [[class]] and the border routers of [sites].
void read_switches(Section& root, const SwitchHabits& habits, sim::Simulation& simulation);

}  // namespace sennit::scenario
