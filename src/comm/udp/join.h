#pragma once

#include <memory>

#include "comm/bootstrap/rendezvous.h"

namespace sennit::comm::udp {

class Endpoint;

/// The all-gathers that join() makes when all goes well.
inline constexpr int kJoinRounds = 3;

/// Opens this rank's sockets, trades addresses and keys with every other rank, and probes them.
/// An error on one rank is thrown on all ranks. `neighbours` counts the ranks in this network
/// namespace, this one included.
std::unique_ptr<Endpoint> join(const Settings& settings, bootstrap::Rendezvous& rendezvous,
                               int neighbours);

}  // namespace sennit::comm::udp
