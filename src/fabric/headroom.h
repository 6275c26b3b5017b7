#pragma once

#include "sennit/units.hpp"

// PFC headroom: the buffer for what still arrives after a port has asked its peer to stop.
namespace sennit::fabric {

/// The speed of light in a cable, as SONiC assumes it.
inline constexpr double kCableMetresPerSecond = 1.98e8;

/// What decides the headroom of a real switch. The defaults are those of NVIDIA's SN5600.
struct HeadroomInputs {
  Bandwidth rate;
  double metres = 0;
  Bytes port_mtu = 9216;
  Bytes lossless_mtu = 1024;
  Bytes cell = 192;
  double small_packet_share = 1;  // Small packets waste most of a cell.
};

struct HeadroomPlan {
  // These are named as in SONiC's pg_profile_lookup.ini.
  Bytes xoff = 0;  // The headroom.
  Bytes xon = 0;
  /// The bytes in the cable, both ways. This is the part of xoff that distance causes, before any
  /// waste in cells.
  Bytes in_cable = 0;
};

/// SONiC's dynamic buffer model for Spectrum-4 and Spectrum-5 switches.
HeadroomPlan plan_headroom(const HeadroomInputs& inputs);

/// Returns the headroom that the simulator's own switch needs. That switch stores bytes and not
/// cells, and its peers obey a pause at once.
Bytes simulated_headroom(Bandwidth rate, Duration round_trip, Bytes full_packet);

}  // namespace sennit::fabric
