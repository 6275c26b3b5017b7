#pragma once

#include <vector>

#include "core/usid.h"
#include "fabric/clos.h"
#include "fabric/sites.h"

// A path as it stands in a packet. The locator names the plane. Each switch on the way has a uSID,
// and the last names the leaf's downlink.
namespace sennit::fabric {

/// uSIDs from here up name a downlink or a long-haul port, and mean something only at its switch.
inline constexpr Usid kFirstDownlinkUsid = 0xf000;

extern const Forwarding kSrv6;

Usid usid_of(const Clos& clos, NodeId node);

/// The packet's destination address. A path over four tiers outgrows it, and goes on in a second
/// address, which travels in the segment routing header.
std::vector<UsidAddress> srv6_addresses(const Clos& clos, const FlowLabel& flow);

/// The locator names the site too. Between sites there are two lists. The sender's ends with a
/// border router and its long-haul port, and the router at the far end starts the second.
std::vector<UsidAddress> srv6_addresses(const Sites& sites, const FlowLabel& flow);

}  // namespace sennit::fabric
