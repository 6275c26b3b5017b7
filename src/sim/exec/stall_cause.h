#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::sim {

/// Something that keeps a job from finishing.
struct StallCause {
  enum class Kind : std::uint8_t { kFailedFlow, kFlow, kReceive, kBusy };  // Causes first.

  Kind kind;
  int job;
  fabric::NodeId gpu;
  std::optional<fabric::NodeId> peer;
  Bytes size = 0;
  Instant since{};
  std::string reason;
  int copies = 1;  // It stands for so many that are alike.
};

/// Collects the causes of a run's early end. There may be millions, so it keeps the first few.
class StallCauses {
 public:
  void add(StallCause cause);

  /// `has_failed` says that the flow's connection has run out of retries.
  void add_open_flow(const FlowRecord& flow, bool has_failed, int copies = 1);

  /// Adds lines to `result.waiting`, causes before their effects, as things stand at `result.time`.
  void explain(const Simulation& simulation, Result& result) const;

 private:
  std::vector<StallCause> first_;  // By kind, and then in the order of adding.
  std::int64_t count_ = 0;
  std::optional<StallCause> busy_;  // The first kBusy, which is told only if nothing else is.
};

}  // namespace sennit::sim
