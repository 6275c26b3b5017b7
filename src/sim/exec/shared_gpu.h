#pragma once

#include <array>
#include <optional>

#include "core/pool.h"
#include "core/ring.h"
#include "sim/exec/rank_runner.h"
#include "sim/exec/time_shared.h"

namespace sennit::sim {

/// Times the operations of the jobs on one GPU. An operation ends once its own duration has passed,
/// and the GPU's compute and its links within the node have each served its share. So a job that
/// has the GPU to itself takes just its stated times.
class SharedGpu {
 public:
  enum class Direction : std::uint8_t { kOut, kIn };

  struct Operation {
    std::uint32_t rank = 0;  // The executor's number for it.
    Ticket ticket;
    CriticalPath critical_path;  // It ends in this operation.
  };

  void start(Instant now, int job, const workload::Compute& compute, Operation operation);

  /// Makes room on the links for a message within the node. The engines time such messages and
  /// share the links among them, so they go first.
  void carry(Instant now, int job, Direction direction, Duration time);

  /// Takes an operation that has ended by `now`, if there is one. If other jobs held it up, its
  /// critical path ends in a span for that wait.
  std::optional<Operation> pop(Instant now);

  /// Returns when to call pop() next, unless an alarm that it has already asked for will do.
  std::optional<Instant> new_alarm(Instant now);

 private:
  struct Running {
    Operation operation;
    Instant end_if_alone;
    int open_tasks = 0;
  };

  using Timer = std::pair<Instant, std::uint32_t>;

  void collect(Instant now);
  void finish_task(std::uint32_t number);

  Pool<Running> running_;
  Ring<std::uint32_t> ended_;
  std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
  TimeShared compute_;
  TimeShared links_;
  std::array<Instant, 2> carrying_until_{};  // By direction.
  Instant alarm_ = kNever;
};

}  // namespace sennit::sim
