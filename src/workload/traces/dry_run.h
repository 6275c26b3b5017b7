#pragma once

#include <span>
#include <vector>

#include "workload/lowered_collective.h"
#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// Rough costs on an idle fabric. They only decide the order of events in the dry run, and appear
/// in no result.
struct DryRunCosts {
  MessageCost message;
  std::span<const Duration> collectives;
};

/// The choices that a trace leaves open for one rank: which messages match, and in what order
/// collectives run. Once these are fixed, no timing can deadlock the trace.
struct ResolvedOrder {
  std::vector<TaskId> partners;        // The matching task of each send and receive.
  std::vector<Dependency> slot_order;  // These order the tasks of each slot that runs collectives.
};

/// As in MPI's rendezvous protocol, a message larger than `eager_limit` waits until its receive is
/// posted.
constexpr bool is_rendezvous(const Task& send, Rank from, Bytes eager_limit) {
  return send.size > eager_limit && send.peer != from;
}

/// Walks through the trace once. Throws an InputError that names ranks and tasks if it holds a
/// cycle or an unmatched message.
std::vector<ResolvedOrder> dry_run(const Trace& trace, const DryRunCosts& costs, Bytes eager_limit);

}  // namespace sennit::workload::traces
