#pragma once

#include <unordered_map>

#include "sim/flow/active_load.h"

namespace sennit::sim::flow {

/// The timeouts that go-back-N pays when a lossy link takes a message's last packet, or its
/// acknowledgement. They are the very ones that the packet engine loses.
class LostTails {
 public:
  LostTails(const Simulation& simulation, const LinkFaults& link_faults, Paths& paths);

  /// Numbers the messages of a load that has just started. Returns the waiting messages that they
  /// follow, which then need no timeout.
  std::vector<LoadId> post(Instant now, LoadId id, const ActiveLoad& active);

  /// For a load that has drained: how much longer it waits. A message that must wait is remembered,
  /// until post() returns it or stop_waiting() is called.
  Duration settle(Instant now, LoadId id, const ActiveLoad& active);
  void stop_waiting(LoadId id) {
    std::erase_if(waiting_, [&](const auto& entry) { return entry.second == id; });
  }

 private:
  struct Loss {
    LossyConnection connection;
    std::int64_t posted;  // The connection's messages, up to this one.
  };

  const std::vector<LossyConnection>& lossy_connections(Instant now, const Load& load);
  void find_crossings(Instant now, int job, LossyConnection connection,
                      std::vector<LossyConnection>& found);
  bool is_followed(Instant now, const Load& load, const Loss& loss);

  const Simulation& simulation_;
  const LinkFaults& link_faults_;
  Paths& paths_;
  bool is_needed_;
  std::unordered_map<std::uint64_t, std::int64_t> posted_;  // By lossy connection.
  std::unordered_map<LoadId, std::vector<Loss>> losses_;
  std::unordered_map<std::uint64_t, LoadId> waiting_;  // By connection.
};

}  // namespace sennit::sim::flow
