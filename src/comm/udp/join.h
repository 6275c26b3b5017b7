#pragma once

#include <memory>

#include "comm/bootstrap/rendezvous.h"
#include "comm/net/net.h"

namespace sennit::comm::udp {

class Network;

/// The rounds that join() takes of its rendezvous when all goes well.
inline constexpr int kJoinRounds = 3;

/// Where a rank is.
struct Place {
  /// The first rank of those that share its memory.
  int host = 0;
  /// The ranks in its network namespace, this one included.
  int neighbours = 1;
};

struct Joined {
  std::unique_ptr<net::Net> net;
  /// The ranks that share each segment of memory, in order.
  std::vector<std::vector<int>> hosts;
};

/// Finds this rank's sockets, and learns every other rank's cards. It then connects to the next
/// rank: that ring tests every host, and later carries the news of a failure to ranks that have no
/// other connection. An error on one rank is thrown on all ranks.
Joined join(const Settings& settings, bootstrap::Rendezvous& rendezvous, Place place);

/// The same, but all cards come through the rendezvous, and it sends no datagram.
std::unique_ptr<Network> open_network(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                                      Place place);

/// A Net for a rank that joins no group, and knows its peers only by their handles.
std::unique_ptr<net::Net> open_alone(const Settings& settings);

}  // namespace sennit::comm::udp
