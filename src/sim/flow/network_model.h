#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/exec/collective_flow_cache.h"
#include "sim/exec/run_stats.h"

namespace sennit::sim::flow {

using fabric::NodeId;

/// Flows that move in step: one message, or a wave of a collective.
struct Load {
  std::span<const Flow> flows;  // For a wave, they stay valid all through the run.
  int job = 0;
  int wave = -1;   // Waves count from 0, and one number always means the same flows.
  int bursts = 1;  // Into how many its senders cut it, each of which waits for the one before.
};

using LoadId = std::uint32_t;

/// A load's last byte has left its sender.
struct Drained {
  LoadId load;
  std::optional<fabric::PortId> bottleneck;
  Instant not_before{};  // Because something lost must first be sent again.
};

/// A model of a fabric's bandwidth, which says when each load's last byte has left its sender.
/// FlowNetwork adds the latency.
class NetworkModel {
 public:
  virtual ~NetworkModel() = default;

  virtual void start(Instant now, LoadId id, const Load& load) = 0;

  /// Call it after starting every load that starts at `now`. It returns when to call advance(), or
  /// kNever if no load can end.
  virtual Instant next_event(Instant now) = 0;
  virtual void advance(Instant now, std::vector<Drained>& drained) = 0;

  /// False while every load waits for a dead path.
  [[nodiscard]] virtual bool is_moving() const { return true; }

  /// Whether a load's connection has run out of retries.
  [[nodiscard]] virtual bool has_failed(LoadId /*id*/) const { return false; }

  /// Returns a flow of a stalled wave that cannot get through, if there is one.
  virtual std::optional<Flow> stuck_flow(LoadId /*id*/) { return std::nullopt; }

  /// After report(): the bytes that a wired port has sent.
  [[nodiscard]] virtual double sent_by(fabric::PortId /*port*/) const { return 0; }

  /// At the end of the run, at `result.time`.
  virtual void report(RunStats& /*stats*/, Result& /*result*/) {}
};

}  // namespace sennit::sim::flow
