#pragma once

#include "transport/cc/congestion_control.h"
#include "transport/packet.h"

namespace sennit::transport::roce {

/// 4,096 payload bytes under IPv4, UDP, BTH, the iCRC and Ethernet's 38 bytes of framing. An
/// acknowledgement adds its AETH.
inline constexpr PacketSizes kPacketSizes{.payload = 4096, .overhead = 82, .control = 86};

/// What both ends of every queue pair agree on beforehand.
struct Config {
  PacketSizes sizes = kPacketSizes;
  int planes = 1;
  Psn initial_psn = 0;

  Bytes ack_bytes = 16_KiB;  // A receiver acknowledges after this much,
  Duration ack_delay{};      // or after this long.

  Duration rto{};  // It doubles with each retry.
  int retries = 7;

  ControllerConfig controller;

  [[nodiscard]] Duration rto_after(int timeouts) const { return rto * (1 << timeouts); }
};

}  // namespace sennit::transport::roce
