#pragma once

#include <span>
#include <vector>

#include "workload/recipe.h"
#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// Rough costs on an idle fabric. They settle orders, and are no part of any result.
struct RehearsalCosts {
  MessageCost message;
  std::span<const Duration> collectives;
};

/// What a trace leaves open for one rank. Once it is settled, no timing can make the trace hang.
struct Settlement {
  std::vector<TaskId> partners;   // By task, for sends and receives.
  std::vector<Dependency> turns;  // The order on each slot that runs collectives.
};

/// A message larger than `eager_limit` waits until its receive is posted.
constexpr bool waits_for_receiver(const Task& send, Rank from, Bytes eager_limit) {
  return send.size > eager_limit && send.peer != from;
}

/// Walks through the trace once. Throws an InputError that names ranks and tasks if it holds a
/// cycle or an unmatched message.
std::vector<Settlement> rehearse(const Trace& trace, const RehearsalCosts& costs,
                                 Bytes eager_limit);

}  // namespace sennit::workload::traces
