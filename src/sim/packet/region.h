#pragma once

#include <functional>
#include <set>
#include <span>

#include "sim/exec/run_stats.h"
#include "sim/packet/bucket_sorter.h"
#include "sim/packet/critical_path_relay.h"
#include "sim/packet/environment.h"
#include "sim/packet/outbox.h"

namespace sennit::sim::packet {

/// What a region needs from the thread that runs it.
struct Context {
  const Environment& env;
  CriticalPathRelay& critical_paths;
  Outbox outbox;
  RunStats stats;
  BucketSorter sorter;
};

struct PortLoad {
  fabric::PortId port;
  int link_kind = 0;
  Bytes bytes = 0;
  Bytes peak_queue = 0;
  Bytes queue = 0;  // Now, in all classes.
  bool is_paused = false;
};

/// A queue that holds packets and may not send them.
struct PausedQueue {
  fabric::PortId port;
  int traffic_class = 0;
  std::set<int> ingresses;  // The ports of its switch that its packets came in by.
};

/// A part of the network that keeps its own time. It affects others only by posting arrivals, each
/// at least Environment::lookahead ahead.
class Region {
 public:
  virtual ~Region() = default;

  /// Handles `arrivals`, which are in any order and all before `end`, and everything of its own
  /// that falls before `end`. At equal times its own events come first. Returns when its next is,
  /// or kNever.
  virtual Instant run(std::span<const Arrival* const> arrivals, Instant end, Context& context) = 0;

  virtual void visit_ports(const std::function<void(const PortLoad&)>& visit) const = 0;
  [[nodiscard]] virtual PortLoad load_at(fabric::PortId port) const = 0;
  virtual void visit_paused_queues(const std::function<void(PausedQueue)>& /*visit*/) const {}
};

inline constexpr Duration kTick{1};

}  // namespace sennit::sim::packet
