#pragma once

#include <cstdint>

#include "core/entropy.h"
#include "sennit/units.hpp"
#include "transport/psn.h"

// MRC's control packets, as fields and not as bytes. Here and throughout this folder, section
// numbers are those of the OCP MRC Specification 1.0. A reply echoes the entropy value of the
// packet that caused it by travelling on it.
namespace sennit::transport::mrc {

inline constexpr int kSackBits = 64;
inline constexpr Bytes kReceivedBytesUnit = 256;
inline constexpr Duration kServiceTimeUnit = 128ns;

/// A selective acknowledgement (§7.5.2).
struct Sack {
  std::uint64_t bitmap;          // Bit i stands for cumulative + bitmap_offset + i.
  Psn cumulative;                // This and every earlier packet has arrived.
  std::uint32_t received_units;  // The low 24 bits of the count of bytes so far.
  std::int16_t bitmap_offset;
  std::int16_t trigger_offset;  // From `cumulative` to the packet that this answers.
  std::uint16_t service_time;   // How long the answer was held back.
  bool trigger_was_marked;
  bool trigger_was_resend;
};

/// A switch cut this packet's payload off (§7.5.5.6).
struct Nack {
  Psn psn;
  bool was_resend;
  bool at_last_hop;
};

/// Tests a retired path.
struct Probe {
  std::uint16_t id;
};

struct ProbeReply {
  std::uint16_t id;
};

/// Tells the peer which of our ports are up (§7.4.8).
struct PortStatus {
  std::uint16_t id;
  PlaneMask live;
};

struct PortStatusReply {
  std::uint16_t id;
};

}  // namespace sennit::transport::mrc
