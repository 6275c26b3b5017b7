#pragma once

#include <memory>

#include "comm/bootstrap/rendezvous.h"

namespace sennit::comm::udp {

class Endpoint;

/// The all-gathers that join() makes when all goes well.
inline constexpr int kJoinRounds = 3;

/// Finds this rank's sockets, and trades cards with every other rank. It sends no datagram. An
/// error on one rank is thrown on all ranks. `neighbours` counts the ranks in this network
/// namespace, this one included.
std::unique_ptr<Endpoint> open_endpoint(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                                        int neighbours);

/// Does the same, and then connects each rank to the next. That ring tests every host, and later
/// carries the news of a failure to ranks that have no other connection.
std::unique_ptr<Endpoint> join(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                               int neighbours);

}  // namespace sennit::comm::udp
