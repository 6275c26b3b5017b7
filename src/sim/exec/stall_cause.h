#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sim/exec/rank_runner.h"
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
};

using StallCauseSink = std::function<void(StallCause)>;

void report_waits(const Simulation& simulation, int job, const RankRunner& runner,
                  const StallCauseSink& report);

/// For a run that ended early, at `result.time`: adds to what `result` says is waiting, causes
/// first. `list` reports every blockage.
void explain_stall(const Simulation& simulation,
                   const std::function<void(const StallCauseSink&)>& list, Result& result);

}  // namespace sennit::sim
