#pragma once

#include <set>

#include "comm/bootstrap/host.h"
#include "comm/shm/group.h"

// How the ranks that survive a death find each other and join anew. Each function takes the old
// communicator's settings, and the ranks that are known to stay behind.
namespace sennit::comm {

std::pair<Settings, bootstrap::Membership> shrink_in_host(Settings settings, shm::Group& group,
                                                          const std::set<int>& gone);

std::pair<Settings, bootstrap::Membership> shrink_across_hosts(const Settings& settings,
                                                               udp::Endpoint& endpoint,
                                                               const AlgorithmTable& algorithms,
                                                               std::set<int> gone);

}  // namespace sennit::comm
