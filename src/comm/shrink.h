#pragma once

#include <map>
#include <set>

#include "comm/bootstrap/host.h"
#include "comm/shm/group.h"

namespace sennit::comm {

/// How the ranks that survive a death find each other and join anew. Each function takes the old
/// communicator's settings, and the ranks that are known to stay behind.
class Shrinker {
 public:
  std::pair<Settings, bootstrap::Membership> in_host(Settings settings, shm::Group& group,
                                                     const std::set<int>& gone);

  std::pair<Settings, bootstrap::Membership> across_hosts(const Settings& settings, net::Net& net,
                                                          const AlgorithmTable& algorithms,
                                                          std::set<int> gone);

 private:
  /// The shrinks in a host on whose survivors the ranks have agreed.
  int verdicts_ = 0;
  /// The ranks that earlier shrinks across hosts have left out.
  std::set<int> left_out_;
  /// How often the ranks have tried to meet without each set of them. Keys follow from both, so
  /// that none comes twice.
  std::map<std::set<int>, int> meetings_;
};

}  // namespace sennit::comm
