#pragma once

#include <cstdint>
#include <vector>

#include "workload/traces/trace.h"

// Explains why a trace cannot finish.
namespace sennit::workload::traces {

enum class TaskState : std::uint8_t { kWaiting, kStarted, kFinished };

/// How far each task of each rank got.
using TaskStates = std::vector<std::vector<TaskState>>;

/// If any task is unfinished, this follows the wait-for graph to a cycle or to an unmatched
/// message, and throws an InputError that describes it.
void refuse_deadlock(const Trace& trace, const TaskStates& states);

[[noreturn]] void refuse_unmatched(const Trace& trace, TaskId message);

}  // namespace sennit::workload::traces
