#pragma once

#include "sennit/units.hpp"

// PFC headroom: the buffer for what still arrives after a port has asked its peer to stop.
namespace sennit::fabric {

/// Light in a cable, as SONiC takes it.
inline constexpr double kMetresPerSecond = 1.98e8;

/// What decides the headroom of a real switch. The defaults are those of NVIDIA's SN5600.
struct HeadroomQuestion {
  Bandwidth rate;
  double metres = 0;
  Bytes port_mtu = 9216;
  Bytes lossless_mtu = 1024;
  Bytes cell = 192;
  double small_packet_share = 1;  // Small packets waste most of a cell.
};

struct HeadroomPlan {
  // As in SONiC's pg_profile_lookup.ini.
  Bytes xoff = 0;  // The headroom.
  Bytes xon = 0;
  Bytes in_cable = 0;  // Both ways: the part of it that distance causes, before cells waste any.
};

/// SONiC's dynamic buffer model for Spectrum-4 and Spectrum-5 switches.
HeadroomPlan plan_headroom(const HeadroomQuestion& question);

/// What the simulator's own switch needs. It stores bytes and not cells, and its peers react at
/// once.
Bytes simulated_headroom(Bandwidth rate, Duration round_trip, Bytes full_packet);

}  // namespace sennit::fabric
