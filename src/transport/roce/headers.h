#pragma once

#include <optional>

#include "transport/psn.h"

// RoCEv2's control packets, as fields and not as bytes.
namespace sennit::transport::roce {

struct Ack {
  Psn expected;  // Every earlier packet has arrived.
  bool is_nak;   // And a later one has too, out of order: go back to this one.
  bool marked;   // The packet that this answers had an ECN mark.
  std::optional<std::uint16_t>
      ends_message;  // Its number, if that packet was a tail and no resend.
};

/// Tells a sender that its packets are being marked.
struct Cnp {};

}  // namespace sennit::transport::roce
