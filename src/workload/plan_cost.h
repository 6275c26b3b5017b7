#pragma once

#include <optional>

#include "workload/lowered_collective.h"

namespace sennit::workload {

/// A plan as a cost model sees it.
struct PlanCost {
  int steps = 0;     // Latencies, one after another.
  double bytes = 0;  // Through its busiest rank, with the time that pipelines take to fill.
  int posts = 0;     // The messages that a rank starts beside the first of each step.

  [[nodiscard]] Duration at(const MessageCost& cost) const {
    return steps * cost.latency + time_for(bytes, cost.rate);
  }

  static Duration time_for(double bytes, Bandwidth rate) {
    return serialization_time(static_cast<Bytes>(bytes), rate);
  }
};

PlanCost cost_of(const collective::Spec& spec);

/// A connection sends no more than so many messages in a round trip.
struct MessageWindow {
  int messages = 0;
  Duration round_trip{};  // That of the longest link that the plan uses.
};

/// The pipelining depth that suits a plan's chains and trees. `cost` is that of a usual hop.
int choose_segments(const collective::Spec& spec, const MessageCost& cost,
                    std::optional<MessageWindow> window = std::nullopt);

}  // namespace sennit::workload
